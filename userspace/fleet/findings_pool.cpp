#include "fleet/findings_pool.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "paths/findings/findings.h"
#include "stats/special_functions.h"

namespace microflow {

void FindingsPool::add(const FunctionSummary& summary) {
  const TailFindings tail = split_excess_time(summary);
  if (!tail.threshold_ns) return;
  const double duration_ns = summary.times.duration_ns;
  const double y = tail.excess_share * duration_ns;
  runs_ += 1;
  duration_ns_ += duration_ns;
  y_ += y;
  yy_ += y * y;
  for (const TailFinding& finding : tail.findings) {
    Sums& sums = causes_[{finding.cause, finding.system_call, finding.function}];
    const double x = finding.share * y;
    if (x > sums.largest_x) {
      sums.largest = finding;
      sums.largest_x = x;
    }
    sums.x += x;
    sums.xx += x * x;
    sums.xy += x * y;
    sums.calls += finding.per_second * duration_ns / kSecond;
  }
}

std::vector<TailFinding> FindingsPool::findings() const {
  std::vector<TailFinding> findings;
  for (const auto& [key, sums] : causes_) {
    const double share = sums.x / y_;
    if (!(share >= kLeastFindingShare)) continue;
    const double residuals = std::max(0.0, sums.xx - 2 * share * sums.xy + share * share * yy_);
    const double reach = runs_ < 2 ? 1
                                   : critical_t(kUsualAlpha, runs_ - 1) *
                                         std::sqrt(residuals * runs_ / (runs_ - 1)) / y_;
    TailFinding& finding = findings.emplace_back(sums.largest);
    finding.share = share;
    finding.least_share = std::max(0.0, share - reach);
    finding.most_share = std::min(1.0, share + reach);
    finding.per_second = sums.calls * kSecond / duration_ns_;
    finding.mean_ns = sums.x / sums.calls;
  }
  std::ranges::stable_sort(findings, std::greater(), &TailFinding::share);
  return findings;
}

}  // namespace microflow
