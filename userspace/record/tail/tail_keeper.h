// Keeps the slowest calls of one function, and tells BPF which calls are worth sending.
#pragma once

#include <map>
#include <optional>

#include "model/tail.h"
#include "record/plan/trigger.h"
#include "record/uprobes/bpf_collector.h"

namespace microflow {

// All latencies here are raw: they include the probe floor. Only the session's thread may use it.
class TailKeeper {
 public:
  // `rate` is how many calls a second BPF may send. A call that is slower than any other in the
  // last second is sent regardless. `first_threshold_ns`, which is without the floor, stands in for
  // a quantile until that is known.
  TailKeeper(mf_function& function, Trigger trigger, size_t capacity, double rate, double floor_ns,
             std::optional<int64_t> first_threshold_ns);

  void refill(int64_t now_ns, bool is_behind);
  // Updates the threshold from an interval's latencies. When a threshold is first known, this
  // returns the calls kept so far that are under it, for the caller to remove.
  std::vector<RowId> follow(Histogram interval, double floor_ns);

  // Whether to keep a call; if so, follow with keep(). `threshold_ns` is the threshold that BPF had
  // when it sent the call, or 0 if it had none.
  bool admit(uint64_t latency_ns, uint64_t threshold_ns);
  // Returns the call that has to make room, if any.
  std::optional<RowId> keep(uint64_t latency_ns, RowId call);

  // BPF does not time held calls, so it has not counted one that turns out to be slow.
  void count_held_call() { ++triggered_unnoticed_; }
  size_t kept() const { return kept_.size(); }
  TailWatch watch() const;
  // How many calls have set off the trigger since this was last called.
  uint64_t take_triggered();

 private:
  mf_function& function_;
  Trigger trigger_;
  size_t capacity_;
  double rate_;
  double floor_ns_;
  std::optional<MovingQuantile> quantile_;
  std::multimap<uint64_t, RowId> kept_;
  // Slow calls that BPF did not count, because it had no threshold yet.
  uint64_t triggered_unnoticed_ = 0;
  uint64_t triggered_taken_ = 0;
  int64_t refilled_ns_ = 0;
  int64_t record_reset_ns_ = 0;
};

}  // namespace microflow
