#include "sandbox/work_check.h"

#include <algorithm>
#include <map>

#include "base/clock.h"

namespace microflow {
namespace {

// Production's time over the longest that the replayed path could take, even with everything cold.
double excess_of(const WorkEvidence& call) {
  // Production may have a slower clock, and share its core.
  constexpr double kWarmSlack = 4;
  // The probe floor is measured warm. After a sleep, the probes alone can take this much longer.
  constexpr double kColdProbesNs = 2000;
  return call.production_ns / (kWarmSlack * call.replayed.warm_ns + call.replayed.miss_ns +
                               call.uncertainty_ns + kColdProbesNs);
}

bool is_too_slow(const WorkEvidence& call) { return excess_of(call) > 1; }
bool is_far_too_slow(const WorkEvidence& call) { return excess_of(call) > 2; }

// Counts the calls that were too slow in production, and how many of them interrupts and preemption
// could explain.
class SlowTally {
 public:
  void add(const WorkEvidence& call) {
    // The longer a call is, the likelier the scheduler is to take its CPU away. The
    // uncertainty includes the time of probes in its callees, which can be most of its length.
    constexpr double kTimeSliceNs = kMillisecond;
    calls_ += 1;
    preemptions_ += (call.replayed.warm_ns + call.uncertainty_ns) / kTimeSliceNs;
    too_slow_ += is_too_slow(call) ? 1 : 0;
    far_too_slow_ += is_far_too_slow(call) ? 1 : 0;
  }

  bool is_mostly_too_slow() const { return is_beyond_chance(too_slow_, 0.5); }
  // On a busy virtual machine, interrupts and cold probes inflate up to a tenth of short calls.
  bool is_often_far_too_slow() const { return is_beyond_chance(far_too_slow_, 0.15); }

 private:
  bool is_beyond_chance(double count, double share) const {
    constexpr double kLuck = 2;
    return count > share * calls_ + preemptions_ + kLuck;
  }

  double calls_ = 0;
  double preemptions_ = 0;
  double too_slow_ = 0;
  double far_too_slow_ = 0;
};

}  // namespace

std::vector<size_t> find_other_work(std::span<const WorkEvidence> calls) {
  SlowTally all;
  // A path that only stale memory leads to may be rare among all calls, but is slow every time.
  std::map<uint64_t, SlowTally> by_path;
  for (const WorkEvidence& call : calls) {
    all.add(call);
    by_path[call.replayed.instruction_count].add(call);
  }
  std::vector<size_t> found;
  for (size_t index = 0; index < calls.size(); ++index) {
    const WorkEvidence& call = calls[index];
    const SlowTally& alike = by_path[call.replayed.instruction_count];
    if (alike.is_mostly_too_slow() || (all.is_mostly_too_slow() && is_too_slow(call)) ||
        ((all.is_often_far_too_slow() || alike.is_often_far_too_slow()) && is_far_too_slow(call)))
      found.push_back(index);
  }
  return found;
}

Verdict other_work_verdict() {
  return {Status::kNeedsHold,
          "took far longer in production than its replay could even from cold, so it probably "
          "took another path there"};
}

}  // namespace microflow
