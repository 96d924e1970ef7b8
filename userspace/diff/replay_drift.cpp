#include "diff/replay_drift.h"

#include <cmath>

namespace microflow {
namespace {

// These allowances were observed on a shared virtual machine. benchmarks/diff-replays.sh checks
// them.
constexpr double kDriftOfHotCode = 0.03;
// Each replay makes its own fit, which all its runs then share.
constexpr double kDriftOfAFit = 0.08;
// The time spent on cache misses depends on other load, and on the physical pages a replay gets.
constexpr double kDriftOfColdTime = 0.4;

constexpr double kLeastClockChangeTold = 0.02;
// Other load that changes the clock speed by this much also takes a share of the core, so the clock
// ratio is then counted twice.
constexpr double kLargeClockChange = 0.1;

void allow_for_clock(const ReplayFacts& a, const ReplayFacts& b, ReplayDrift& drift) {
  if (!a.ns_per_cycle || !b.ns_per_cycle) {
    drift.warnings.emplace_back(
        "a replay does not say how fast the CPU's clock ran, so a change of clock speed would "
        "pass for one in the code");
    return;
  }
  const double ratio = *b.ns_per_cycle / *a.ns_per_cycle;
  const double change = std::abs(std::log(ratio));
  drift.machine_ratio = change < kLargeClockChange ? ratio : ratio * ratio;
  if (change < kLeastClockChangeTold) return;
  drift.warnings.push_back(fmt::format(
      "the CPU ran at about {:.2f} GHz for A and {:.2f} GHz for B; the intervals allow for that",
      1 / *a.ns_per_cycle, 1 / *b.ns_per_cycle));
}

void warn_of_sharing(const ReplayFacts& a, const ReplayFacts& b, ReplayDrift& drift) {
  constexpr double kLeastChangeTold = 0.25;
  if (!a.shared_core_share || !b.shared_core_share ||
      std::abs(*a.shared_core_share - *b.shared_core_share) < kLeastChangeTold)
    return;
  drift.warnings.push_back(fmt::format(
      "the core's other thread was running in {:.0f}% of A's timings and {:.0f}% of B's, which "
      "alone can change a time twofold",
      100 * *a.shared_core_share, 100 * *b.shared_core_share));
}

}  // namespace

ReplayDrift drift_between(const DiffSeries& a, const DiffSeries& b,
                          std::optional<double> known_share) {
  if (!a.replay || !b.replay || a.replay->started_unix_ns == b.replay->started_unix_ns) return {};
  ReplayDrift drift{known_share.value_or(
      a.scenario == "fitted" || b.scenario == "fitted" ? kDriftOfAFit : kDriftOfHotCode)};
  allow_for_clock(*a.replay, *b.replay, drift);
  warn_of_sharing(*a.replay, *b.replay, drift);
  if (known_share) return drift;
  if (a.replay->cold_share && b.replay->cold_share) {
    drift.share += kDriftOfColdTime * (*a.replay->cold_share + *b.replay->cold_share) / 2;
  } else {
    drift.warnings.emplace_back(
        "time spent on cache misses drifts most between replays, and the intervals allow for "
        "that only if both have the scenario `best`, or with --drift");
  }
  return drift;
}

}  // namespace microflow
