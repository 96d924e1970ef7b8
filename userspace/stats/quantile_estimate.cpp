#include "stats/quantile_estimate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "stats/share_error.h"

namespace microflow {
namespace {

// Zero has no logarithm, so smaller values are raised to this.
constexpr double kLeastPositiveNs = 1e-6;
// Limits the iteration in end_by_shares(). A burst's share at least doubles with each step.
constexpr int kMostSteps = 30;
constexpr double kTypicalCritical = 2;

bool runs_show(const Latencies& latencies, double fraction) {
  if (latencies.block_kind() == Latencies::Blocks::kOneValueEach)
    return latencies.has_a_value_per_run() && fraction == 0.5;
  return latencies.block_kind() == Latencies::Blocks::kRuns &&
         std::ranges::all_of(latencies.blocks(), [&](const Latencies::Block& run) {
           return std::round(run.effective_count) >= static_cast<double>(samples_needed(fraction));
         });
}

}  // namespace

MeanEstimate estimate_mean(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, std::sqrt(squares / (count - 1) / count)};
}

double combined_freedom(double first_error, double first_freedom, double second_error,
                        double second_freedom) {
  const double first = first_error * first_error;
  const double second = second_error * second_error;
  const double freedom = (first + second) * (first + second) /
                         (first * first / first_freedom + second * second / second_freedom);
  return std::isfinite(freedom) ? freedom : std::min(first_freedom, second_freedom);
}

QuantileEstimate::QuantileEstimate(const Latencies& latencies, double fraction,
                                   bool has_same_inputs)
    : latencies_(latencies),
      fraction_(fraction),
      value_(log_of(latencies.unchecked_quantile(fraction))),
      centre_(value_) {
  if (!has_error()) return;
  if (runs_show(latencies, fraction)) {
    estimate_from_runs(has_same_inputs);
    return;
  }
  freedom_ = share_error(latencies, latencies.pooled().quantile(fraction)).freedom;
  standard_error_ =
      (log_of(end_by_shares(kTypicalCritical)) - log_of(end_by_shares(-kTypicalCritical))) /
      (2 * kTypicalCritical);
}

void QuantileEstimate::estimate_from_runs(bool has_same_inputs) {
  for (const Latencies::Block& run : latencies_.blocks())
    run_values_.push_back(log_of(run.values.quantile(fraction_)));
  const MeanEstimate across = estimate_mean(run_values_);
  centre_ = across.mean;
  standard_error_ = across.standard_error;
  freedom_ = static_cast<double>(run_values_.size() - 1);
  if (has_same_inputs || latencies_.has_a_value_per_run()) return;

  const Ecdf& pooled = latencies_.pooled();
  const double reach = kTypicalCritical * independent_deviation();
  const double from_inputs =
      (log_of(pooled.quantile(fraction_ + reach)) - log_of(pooled.quantile(fraction_ - reach))) /
      (2 * kTypicalCritical);
  if (latencies_.repeats_inputs()) {
    // Runs that repeat the same calls do not show the error from sampling those calls, so add it.
    freedom_ = combined_freedom(standard_error_, freedom_, from_inputs, kInfiniteFreedom);
    standard_error_ = std::hypot(standard_error_, from_inputs);
  } else {
    standard_error_ = std::max(standard_error_, from_inputs);
  }
}

double QuantileEstimate::log_of(double ns) const {
  return std::log(std::max({ns, latencies_.uncertainty_ns(), kLeastPositiveNs}));
}

double QuantileEstimate::independent_deviation() const {
  return std::sqrt(fraction_ * (1 - fraction_) / latencies_.effective_count());
}

// The upper end of Woodruff's interval in nanoseconds, or the lower end if `critical` is negative.
double QuantileEstimate::end_by_shares(double critical) const {
  const Ties ties = critical > 0 ? Ties::kIncluded : Ties::kExcluded;
  const double half_a_call = std::copysign(0.5 / latencies_.effective_count(), critical);
  double end = latencies_.pooled().quantile(fraction_);
  double deviation = independent_deviation();
  for (int step = 0; step < kMostSteps; ++step) {
    const double here = share_error(latencies_, end, ties).deviation();
    if (step > 0 && here <= deviation) break;
    deviation = std::max(deviation, here);
    end = latencies_.pooled().quantile(fraction_ + critical * deviation + half_a_call);
  }
  return end;
}

// Whether the interval ends at the slowest call only because the sample has no slower one. The true
// upper end is then unbounded.
bool QuantileEstimate::is_past_slowest(double end) const {
  const Ecdf& pooled = latencies_.pooled();
  if (end < pooled.quantile(1) || end == pooled.quantile(0)) return false;
  const double deviation =
      std::max(independent_deviation(),
               share_error(latencies_, pooled.quantile(fraction_), Ties::kIncluded).deviation());
  // Test the chance that the equivalent number of independent calls has none above the quantile.
  constexpr double kOneSidedAlpha = 0.025;
  return std::pow(fraction_, fraction_ * (1 - fraction_) / (deviation * deviation)) >
         kOneSidedAlpha;
}

Bounds QuantileEstimate::sampling_bounds(double critical) const {
  if (!run_values_.empty())
    return {centre_ - critical * standard_error_, centre_ + critical * standard_error_};
  const double low = latencies_.extent_of(end_by_shares(-critical)).low;
  const double end = end_by_shares(critical);
  const double high = is_past_slowest(end) ? INFINITY : latencies_.extent_of(end).high;
  return {std::min(centre_, low > 0 ? log_of(low) : -INFINITY), std::max(centre_, log_of(high))};
}

Bounds QuantileEstimate::systematic_error(bool counts_offset) const {
  const double share = (counts_offset ? latencies_.uncertainty_ns() / std::exp(value_) : 0) +
                       latencies_.uncertainty_share();
  const bool is_unmeasured =
      latencies_.unchecked_quantile(fraction_) <= latencies_.uncertainty_ns();
  return {is_unmeasured || share >= 1 ? INFINITY : -std::log1p(-share), std::log1p(share)};
}

}  // namespace microflow
