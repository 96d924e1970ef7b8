// Samples the target's threads, on the CPU and off it, with their stacks. It needs no probe.
#pragma once

#include <functional>

#include "model/tail.h"
#include "record/profile/stack_unwinder.h"
#include "record/uprobes/bpf_collector.h"
#include "record/uprobes/ring_reader.h"

namespace microflow {

struct SampledStack {
  pid_t process = 0;
  std::vector<const CodeSite*> user;  // outermost first
  std::vector<uint64_t> kernel;       // innermost first
};

// A timer sample, a wait, or a span of a slow call.
struct ThreadTime {
  pid_t thread = 0;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;  // 0 for a timer sample
  int64_t weight_ns = 0;    // the time that it stands for
  // A timer sample in the kernel but in no system call has kInterrupt, whatever the reason.
  Cause cause = Cause::kOnCpu;
  std::optional<int> system_call;
  mf_party party{};
  std::shared_ptr<const SampledStack> stack;  // never null, but it may be empty
  // As in mf_thread_time.
  uint32_t calls = 0;
  bool is_watched = false;

  bool is_timer() const { return duration_ns == 0; }
  int64_t end_ns() const { return start_ns + duration_ns; }
};

// The collector's KernelEvents must be attached. One thread at a time may use this.
class ThreadSampler {
 public:
  // The timers take `timer_share` of the budget. Fails, with the reason, if they cannot be opened.
  ThreadSampler(const BpfCollector& collector, ObjectCache& objects, std::optional<double> budget,
                double timer_share);

  // It runs at first.
  void set_running(bool is_running);
  // Call it every few milliseconds.
  void read();
  // Each thread's are in order of time.
  std::vector<ThreadTime> take_times() { return std::exchange(times_, {}); }
  std::vector<mf_slow_call> take_slow_calls() { return std::exchange(slow_calls_, {}); }

  ThreadTime time_of(const mf_span& span) const;
  int64_t period_ns() const { return period_ns_; }
  int64_t sample_cost_ns() const { return sample_cost_ns_; }
  // It follows fewer waits once the threads have switched so often that this cost too much.
  mf_wait_following wait_following() const { return wait_following_; }

 private:
  void open_timers();
  void on_event(ByteView bytes);
  void on_copy(const mf_stack_copy& event);
  void on_time(const mf_thread_time& event);
  std::shared_ptr<const SampledStack> stack_of(uint32_t copy) const;
  void check_cost_of_waits();

  const BpfCollector& collector_;
  double budget_;
  int64_t sample_cost_ns_;
  int64_t period_ns_;
  StackUnwinder unwinder_;
  RingReader ring_;
  std::vector<UniqueFd> timers_;
  std::vector<UniqueFd> links_;

  std::map<uint32_t, std::pair<Address, Bytes>> pages_;  // of the copies that are arriving
  std::map<uint32_t, std::shared_ptr<const SampledStack>> copies_;
  std::vector<ThreadTime> times_;
  std::vector<mf_slow_call> slow_calls_;

  int64_t running_since_ns_ = 0;
  int64_t checked_ns_ = 0;
  std::vector<uint64_t> wait_costs_ns_;  // by CPU, at that time
  mf_wait_following wait_following_ = MF_ALL_WAITS;
};

}  // namespace microflow
