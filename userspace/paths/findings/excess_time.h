// Estimates, for each kind of time, how much more of it slow calls take than typical calls do.
//
// Not every slow call is timed and kept. So those that are stand for all the calls that the
// histogram has in their band of latency. A call's time on the CPU is known, but few calls have a
// timer sample that says where it went, so the samples of a band speak for all of its calls.
// Stalls need neither step, since every one is seen.
#pragma once

#include <array>
#include <map>

#include "model/summary.h"

namespace microflow {

struct TimeKind {
  Cause cause = Cause::kOnCpu;
  std::string system_call;
  std::string party;
  RowId frame = 0;

  auto operator<=>(const TimeKind&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Totals over the whole recording.
struct KindTotals {
  double slow_ns = 0;
  double stall_ns = 0;    // a part of that
  double excess_ns = 0;   // slow_ns, less what as many typical calls take
  double typical_ns = 0;  // of all the typical calls
};

class ExcessTime {
 public:
  // How often each batch counts. A bootstrap draws these at random.
  using BatchCounts = std::array<int, kBatchCount>;

  ExcessTime(const FunctionSummary& summary, double threshold_ns);

  const std::vector<TimeKind>& kinds() const { return kinds_; }
  // In the order of kinds().
  std::vector<KindTotals> estimate(const BatchCounts& counts) const;
  // How many slow calls have any of these kinds of time.
  double calls_with(const std::vector<size_t>& kinds) const;

  double typical_ns() const { return typical_ns_; }
  // The excess of the calls that are quicker than any that was kept.
  double unexamined_ns() const { return unexamined_ns_; }
  uint64_t slow_calls() const { return calls_.size(); }
  uint64_t stalls() const;

 private:
  struct SlowCall {
    int band = 0;
    int batch = 0;
    double weight = 1;
  };

  struct Part {
    size_t kind = 0;
    const StackTime* time = nullptr;
    const SlowCall* call = nullptr;
  };

  int band_of(double latency_ns) const;
  void weigh_calls(const FunctionSummary& summary);
  void add_part(const StackTime& time);
  // Whether the part is time on the CPU that its band's samples speak for.
  static bool is_pooled(const Part& part);

  double threshold_ns_;
  double typical_ns_ = 0;
  double typical_calls_ = 0;
  double unexamined_ns_ = 0;
  std::map<RowId, SlowCall> calls_;
  std::vector<StackTime> without_stacks_;  // for the calls of which only the causes are known
  std::vector<Part> parts_;
  std::vector<TimeKind> kinds_ = {TimeKind()};  // the first is on the CPU, at no known place
  std::map<TimeKind, size_t> indexes_ = {{TimeKind(), 0}};
};

}  // namespace microflow
