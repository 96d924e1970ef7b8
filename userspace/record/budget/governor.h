// The thread that attaches and removes the probes. A trap costs the same whatever BPF then does,
// so the only way to spend less is to take the probes out.
//
// A window ends by no longer admitting calls. The probes stay until those admitted have returned,
// or long calls would be the ones that are missed.
#pragma once

#include <atomic>
#include <deque>
#include <future>
#include <mutex>
#include <optional>

#include "base/cpu_set.h"
#include "base/worker.h"
#include "collect/probe_set.h"
#include "collect/ring_reader.h"
#include "collect/window_planner.h"

namespace microflow {

// A whole number of windows, each with the gap before it.
struct Stretch {
  Usage usage;
  uint32_t histogram_set = 0;  // has its calls
};

class Governor {
 public:
  // `take_other_cost_ns` returns what threads have lost in other ways since it was last called.
  Governor(Limits limits, BpfCollector& collector, ProbeSet& probes, ProcessTable& processes,
           std::function<int64_t()> take_other_cost_ns, bool follows_children);
  Governor(const Governor&) = delete;
  Governor& operator=(const Governor&) = delete;
  ~Governor();

  // Unless it is in debt from before, it returns with the probes live. Returns when it began.
  int64_t start();
  // Lets calls in flight return, for a moment, and removes the probes. Returns what follows the
  // last stretch that take_stretch() has or will return.
  Stretch stop();
  // After stop(): waits until the kernel has taken every breakpoint out.
  void await_removal() { closing_.clear(); }

  // Asks for the current stretch to end with the next window.
  void request_stretch() { wants_stretch_ = true; }
  std::optional<Stretch> take_stretch();
  // Where the sweep has seen calls return unwatched.
  std::vector<mf_return_site> take_return_sites();

  void set_cpus(const CpuSet& cpus) const { try_set_affinity(thread_id_, cpus); }
  uint64_t children_left_out() const { return children_left_out_; }

 private:
  enum class Wake : uint8_t { kTime, kAlarm, kStop };

  void serve();
  void open_window();
  void close_window();
  void finish_cycle();
  // Returns when calls have drained, at the deadline, or when they have cost too much.
  Wake drain(int64_t deadline_ns, bool is_last);
  void attach();
  void detach();
  void close_soon(Links links);
  Wake wait_until(int64_t deadline_ns);
  void on_fork(pid_t child);
  void sweep();
  void begin_period(int64_t cost_limit_ns);
  int64_t period_cost_ns() const;

  Limits limits_;
  BpfCollector& collector_;
  ProbeSet& probes_;
  ProcessTable& processes_;
  std::function<int64_t()> take_other_cost_ns_;
  bool follows_children_;

  // Only the thread that is governing uses these.
  WindowPlanner planner_;
  Window window_;
  Usage cycle_;
  Usage unreported_;
  int64_t cycle_began_ns_ = 0;
  std::optional<int64_t> attached_ns_;
  std::optional<int64_t> admitted_ns_;
  int64_t swept_ns_ = 0;
  bool has_stray_child_ = false;
  std::vector<mf_alarm> alarms_;
  RingReader alarm_reader_;
  std::deque<std::vector<std::future<void>>> closing_;

  std::mutex mutex_;
  std::optional<Stretch> stretch_;
  std::vector<mf_return_site> return_sites_;
  std::atomic<bool> wants_stretch_ = false;
  std::atomic<pid_t> thread_id_ = 0;
  std::atomic<uint64_t> children_left_out_ = 0;
  UniqueFd stop_event_;
  std::optional<Worker> worker_;
};

}  // namespace microflow
