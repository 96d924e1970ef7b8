#include "stats/peer_group.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "stats/quantile_estimate.h"
#include "stats/share_error.h"
#include "stats/special_functions.h"

namespace microflow {
namespace {

// Where a further peer's value is expected, and how far from there.
struct PeerSpread {
  double centre = 0;
  double deviation = 0;
  double freedom = 1;
};

PeerSpread spread_of(std::vector<double> values) {
  constexpr size_t kLeastForMedians = 30;
  // Hosts with the same bucket do not have quite the same value.
  constexpr double kLeastDeviation = 0.004;
  const auto count = static_cast<double>(values.size());
  PeerSpread spread;
  if (values.size() < kLeastForMedians) {
    const MeanEstimate mean = estimate_mean(values);
    spread = {mean.mean, mean.standard_error * std::sqrt(count + 1), count - 1};
  } else {
    // For normal data: the ratio of the two kinds of deviation, the variance of a median over that
    // of a mean, and the efficiency of the median absolute deviation.
    constexpr double kScale = 1.4826;
    constexpr double kMedianVariance = 1.571;
    constexpr double kEfficiency = 0.37;
    const double centre = median(values);
    for (double& value : values) value = std::abs(value - centre);
    spread = {centre, kScale * median(std::move(values)) * std::sqrt(1 + kMedianVariance / count),
              kEfficiency * count};
  }
  spread.deviation = std::max(spread.deviation, kLeastDeviation);
  return spread;
}

double log_at(const Distribution& latency, double fraction) {
  return std::log(std::max({latency.unchecked_quantile(fraction), latency.resolution(), 1.0}));
}

// A host with few calls has a less certain quantile than its peers, so its own error is added.
Bounds ratio_bounds(const Distribution& latency, double fraction, const PeerSpread& peers,
                    double alpha) {
  const double calls = latency.effective_count();
  const double reach =
      critical_t(alpha, kInfiniteFreedom) * std::sqrt(fraction * (1 - fraction) / calls) +
      1 / calls;
  const double own = log_at(latency, fraction);
  const double below = fraction - reach <= 0 ? INFINITY : own - log_at(latency, fraction - reach);
  const double above = fraction + reach >= 1 ? INFINITY : log_at(latency, fraction + reach) - own;
  const double among_peers = critical_t(alpha, peers.freedom) * peers.deviation;
  return {std::exp(own - peers.centre - std::hypot(below, among_peers)),
          std::exp(own - peers.centre + std::hypot(above, among_peers))};
}

}  // namespace

void PeerGroup::add(const std::string& host, const Distribution& latency) {
  for (size_t index = 0; index < logs_.size(); ++index) {
    const double fraction = options_.quantiles[index].fraction;
    if (latency.has_samples_for(fraction)) logs_[index][host] = log_at(latency, fraction);
  }
  resolutions_ns_ += latency.resolution();
  ++host_count_;
}

QuantileComparison PeerGroup::compare_at(size_t quantile, const std::string& host,
                                         const Distribution& latency) const {
  QuantileComparison result{options_.quantiles[quantile]};
  const auto& [name, fraction] = result.quantile;
  std::vector<double> others;
  for (const auto& [peer, value] : logs_[quantile]) {
    if (peer != host) others.push_back(value);
  }
  if (!latency.has_samples_for(fraction) || others.size() < 2) {
    const std::string count = format_count(samples_needed(fraction));
    result.is_out_of_reach = true;
    result.obstacle = fmt::format("takes {} values on this host and on two others", count);
    result.needed = fmt::format("{} values a host for {}", count, name);
    return result;
  }
  const PeerSpread peers = spread_of(std::move(others));
  // Most peers' values may have been raised to their resolution.
  constexpr double kClearOfResolution = 1.2;
  if (std::exp(peers.centre) >
      kClearOfResolution * resolutions_ns_ / static_cast<double>(host_count_))
    result.a_ns = std::exp(peers.centre);
  result.b_ns = latency.quantile(fraction);
  if (!result.a_ns || !result.b_ns) {
    result.obstacle = "too short to measure";
    result.needed = "a finer measurement";
    return result;
  }
  const auto tests = static_cast<double>(options_.questions * logs_.size());
  result.ratio = *result.b_ns / *result.a_ns;
  result.interval = ratio_bounds(latency, fraction, peers, options_.alpha);
  result.joint_interval = ratio_bounds(latency, fraction, peers, options_.alpha / tests);
  result.needed = "more hosts or calls, or hosts that differ less among themselves";
  return result;
}

Comparison PeerGroup::compare(const std::string& host, const Distribution& latency) const {
  Comparison comparison{.spans_processes = true};
  for (size_t index = 0; index < logs_.size(); ++index)
    comparison.quantiles.push_back(compare_at(index, host, latency));
  judge_intervals(comparison, options_);
  return comparison;
}

}  // namespace microflow
