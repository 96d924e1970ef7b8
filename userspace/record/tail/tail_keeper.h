// Keeps the slowest calls of one function, and tells BPF which calls are worth sending.
#pragma once

#include <map>
#include <optional>

#include "collect/bpf_collector.h"
#include "recording/tail.h"
#include "tail/trigger.h"

namespace microflow {

// All latencies here are raw: they include the probe floor.
class TailKeeper {
 public:
  // `rate` is how many calls a second BPF may send, besides those slower than any lately.
  TailKeeper(mf_function& function, Trigger trigger, size_t capacity, double rate, double floor_ns);

  void refill(int64_t now_ns, bool is_behind);
  // Returns the calls that were kept for want of a threshold, and are under the first one.
  std::vector<RowId> follow(Histogram interval, double floor_ns);

  // `threshold_ns` is the one that BPF had, or 0. If true, follow with keep().
  bool admit(uint64_t latency_ns, uint64_t threshold_ns);
  // Returns the call that has to make room, if any.
  std::optional<RowId> keep(uint64_t latency_ns, RowId call);

  size_t kept() const { return kept_.size(); }
  TailWatch watch() const;

 private:
  mf_function& function_;
  Trigger trigger_;
  size_t capacity_;
  double rate_;
  double floor_ns_;
  std::optional<MovingQuantile> quantile_;
  std::multimap<uint64_t, RowId> kept_;
  uint64_t triggered_unnoticed_ = 0;  // by BPF, which had no threshold yet
  int64_t refilled_ns_ = 0;
  int64_t record_reset_ns_ = 0;
};

}  // namespace microflow
