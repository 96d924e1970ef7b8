// Measures what probes cost, by probing empty functions of our own with the same BPF program.
//
// The cost differs between CPUs and drifts by tens of percent, so it is measured on the CPUs where
// the target's calls run, while they run. That takes the CPU from the target, so a burst is only a
// few calls, and its time is charged as overhead.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "base/worker.h"
#include "os/cpu_set.h"
#include "record/backend/floor_source.h"
#include "record/patch/stub_timer.h"
#include "record/uprobes/bpf_collector.h"

namespace microflow {

// It has a thread of its own, and any thread may call its methods.
class Calibrator final : public FloorSource {
 public:
  // Returns after a first measurement on the calling thread's CPU.
  Calibrator(BpfCollector& collector, std::set<FloorKind> kinds);

  // Asks for a burst on each of `cpus` that has not had one lately, and returns at once.
  void request(const CpuSet& cpus, bool is_budget_tight = false);
  // Waits a short while for the bursts asked for so far.
  void wait();

  ProbeFloor floor(int cpu, FloorKind kind, int64_t since_ns) const override;
  // The time that a thread loses to that many traps.
  double cost_ns(const TrapCounts& traps) const;
  // The time that a call of that function loses to its probes.
  double cost_ns(const FunctionPlan& plan) const;
  // The most time taken from any one CPU since the last call.
  int64_t take_stolen_ns();

  // Tells BPF how much of a system call its tracepoints miss. They must be attached.
  void measure_system_call();

  Links release_links() { return std::move(links_); }

 private:
  struct Sample {
    int64_t time_ns;
    double floor_ns;
    double total_ns;  // the whole call, as its caller sees it
  };

  struct CpuState {
    std::map<FloorKind, std::deque<Sample>> samples;
    int64_t requested_ns = 0;
    int64_t stolen_ns = 0;
  };

  void attach();
  void serve(const std::stop_token& stop);
  bool has_samples(int cpu) const;
  void burst();
  std::array<double, MF_TRAP_KINDS> trap_costs(const CpuState& cpu) const;

  BpfCollector& collector_;
  std::set<FloorKind> kinds_;
  bool is_all_patched_ = false;
  std::optional<StubTimer> stub_timer_;  // if a function is patched
  Links links_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<int, CpuState> cpus_;
  int latest_cpu_ = 0;
  CpuSet wanted_;
  std::optional<int64_t> busy_since_ns_;
  std::atomic<pid_t> thread_id_ = 0;
  std::optional<Worker> worker_;
};

}  // namespace microflow
