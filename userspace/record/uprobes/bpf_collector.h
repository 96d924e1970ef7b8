// Loads the BPF program, and gives access to its maps.
#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/shared.h"
#include "binary/x86/instruction.h"
#include "collector.h"
#include "os/counter.h"
#include "record/uprobes/uprobe.h"
#include "stacks.h"

struct collector_bpf;

namespace microflow {

// The room in BPF's tables for --tail. The kernel allocates all of it at once: 44 MB by default.
struct TailRoom {
  size_t calls = 1024;  // in flight
  size_t threads_in_calls = 4096;
  size_t waiting_threads = 16384;
  size_t stack_ring_size = 8 << 20;

  // Less than the default, but still enough for several times that many threads.
  static TailRoom for_threads(size_t count);
};

// What the BPF program does besides timing and sampling calls.
struct BpfExtras {
  bool watches_tails = false;
  bool may_hold = false;
  bool has_stubs = false;
  CounterEvents counters;  // for sampled calls; each must be countable
  bool has_probes = true;  // their program takes long to load, and sampling alone does not need it
  bool samples_calls = true;
  TailRoom tail_room;
};

// The loaded BPF program, with its arrays mapped into our memory. All of the recorder's threads use
// it, and reach the fields that change through shared().
class BpfCollector {
 public:
  // After the user's functions come the calibration stubs, two for each ProbeKind.
  BpfCollector(UprobeMethod method, size_t function_count, size_t ring_size, BpfExtras extras = {});

  UprobeMethod method() const { return method_; }
  size_t function_count() const { return function_count_; }
  size_t cpu_count() const { return cpu_count_; }
  const CounterEvents& counted_events() const { return extras_.counters; }
  // One sentence for each optional feature that was asked for and that the kernel refused.
  const std::vector<std::string>& dropped_features() const { return dropped_features_; }

  mf_control& control() const;
  mf_site& site(size_t index) const { return sites_.as<mf_site>()[index]; }
  mf_function& function(size_t index) const { return functions_.as<mf_function>()[index]; }
  std::span<mf_cpu> cpus() const { return {cpus_.as<mf_cpu>(), cpu_count_}; }
  // Each function has a row. If calls may be held, a second row for each follows, which is of its
  // latencies less the time in system calls.
  size_t histogram_rows() const { return function_count_ * (extras_.may_hold ? 3 : 1); }
  mf_histogram& histogram(size_t set, size_t row, size_t cpu) const {
    return histograms_.as<mf_histogram>()[(set * histogram_rows() + row) * cpu_count_ + cpu];
  }
  mf_histogram& disturbed_histogram(size_t set, size_t function, size_t cause) const {
    return (&histogram(2, 0, 0))[(set * function_count_ + function) * MF_DISTURBANCES + cause];
  }

  // These three are for sampling stacks, which comes with `watches_tails`.
  mf_sampling& sampling() const;
  std::span<mf_sampled_cpu> sampled_cpus() const {
    return {sampled_cpus_.as<mf_sampled_cpu>(), cpu_count_};
  }
  int stack_events_fd() const;

  int events_fd() const;
  int alarms_fd() const;
  int frames_fd() const;
  int samples_fd() const;
  int return_sites_fd() const;
  int triggers_fd() const;
  // `name` is that of the program's C function.
  int program_fd(const char* name) const;

  // From now on, that process's forks raise alarms; and its children's too, if asked.
  void watch_forks(pid_t pid, bool of_descendants);
  void stop_watching_forks(pid_t pid) const;

  // A number for a new probe site.
  uint32_t new_site();
  // One thread at a time may attach. A file's uretprobes must come right after its other probes.
  bool attach(const UprobeRequest& request, Links& links) const;

 private:
  struct Closer {
    void operator()(collector_bpf* skeleton) const;
  };

  void load(size_t ring_size);
  void prepare_extras();
  void open_counters();
  std::set<uint32_t> functions_with(mf_role role, const UprobeRequest& request) const;
  bool has_uretprobe(uint32_t function) const;

  UprobeMethod method_;
  size_t function_count_;
  size_t cpu_count_;
  BpfExtras extras_;
  std::vector<std::string> dropped_features_;
  std::atomic<uint32_t> site_count_ = 0;
  std::unique_ptr<collector_bpf, Closer> skeleton_;
  MemoryMapping sites_;
  MemoryMapping functions_;
  MemoryMapping histograms_;
  MemoryMapping cpus_;
  MemoryMapping sampled_cpus_;
};

}  // namespace microflow
