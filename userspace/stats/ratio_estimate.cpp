#include "stats/ratio_estimate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "stats/share_error.h"
#include "stats/special_functions.h"

namespace microflow {
namespace {

// Rounds up to one significant digit, since advice based on a noisy error is no more exact.
uint64_t rounded_up_roughly(double number) {
  number = std::min(number, 1e15);
  const double unit = std::pow(10, std::floor(std::log10(number)));
  return static_cast<uint64_t>(std::ceil(number / unit) * unit);
}

}  // namespace

RatioEstimate::RatioEstimate(const LatencyPair& pair, double fraction)
    : pair_(pair),
      a_(*pair.a, fraction, pair.has_same_inputs),
      b_(*pair.b, fraction, pair.has_same_inputs) {}

double RatioEstimate::ratio() const { return std::exp(b_.value() - a_.value()); }

bool RatioEstimate::is_paired() const {
  return pair_.has_paired_runs && pair_.has_same_inputs && !a_.run_values().empty() &&
         a_.run_values().size() == b_.run_values().size();
}

// As a share of A's value.
double RatioEstimate::offset_share() const {
  return std::max(pair_.a->uncertainty_ns(), pair_.b->uncertainty_ns()) / std::exp(a_.value());
}

bool RatioEstimate::does_offset_cancel() const {
  return pair_.has_same_offset && offset_share() < std::min(1.0, ratio()) / 2;
}

Bounds RatioEstimate::sampling_bounds(double alpha) const {
  const double centre = b_.centre() - a_.centre();
  if (is_paired()) {
    std::vector<double> differences = b_.run_values();
    for (size_t run = 0; run < differences.size(); ++run) differences[run] -= a_.run_values()[run];
    const double reach =
        critical_t(alpha, a_.freedom()) * estimate_mean(differences).standard_error;
    return {centre - reach, centre + reach};
  }
  const double critical = critical_t(alpha, combined_freedom(a_.standard_error(), a_.freedom(),
                                                             b_.standard_error(), b_.freedom()));
  const Bounds a = a_.sampling_bounds(critical);
  const Bounds b = b_.sampling_bounds(critical);
  // A value's position in a wide bucket is not a random error, so take the worst case.
  if (pair_.a->is_coarse() || pair_.b->is_coarse()) return {b.low - a.high, b.high - a.low};
  return {centre - std::hypot(b_.centre() - b.low, a.high - a_.centre()),
          centre + std::hypot(b.high - b_.centre(), a_.centre() - a.low)};
}

Bounds RatioEstimate::systematic_error(double alpha) const {
  const double drift =
      pair_.drift * critical_t(alpha, kInfiniteFreedom) / critical_t(kUsualAlpha, kInfiniteFreedom);
  const Bounds a = a_.systematic_error(!does_offset_cancel());
  const Bounds b = b_.systematic_error(!does_offset_cancel());
  return {std::hypot(std::hypot(b.low, a.high), drift),
          std::hypot(std::hypot(b.high, a.low), drift)};
}

Bounds RatioEstimate::interval(double alpha) const {
  const double centre = b_.centre() - a_.centre();
  const double value = b_.value() - a_.value();
  const Bounds sampling = sampling_bounds(alpha);
  const Bounds systematic = systematic_error(alpha);
  const double low = std::min(value, centre - std::hypot(centre - sampling.low, systematic.low));
  const double high = std::max(value, centre + std::hypot(sampling.high - centre, systematic.high));
  // An offset that is in both sides leaves their difference as it is, and only changes what that
  // difference is a share of.
  const double offset = does_offset_cancel() ? offset_share() : 0;
  const auto widened = [&](double ratio, double direction) {
    if (offset == 0) return ratio;
    return std::max(0.0,
                    1 + (ratio - 1) / (1 - offset * std::copysign(1, (ratio - 1) * direction)));
  };
  return {widened(std::exp(low), -1) / std::max(1.0, pair_.machine_ratio),
          widened(std::exp(high), 1) / std::min(1.0, pair_.machine_ratio)};
}

std::string RatioEstimate::needed_for(double reach) const {
  const Latencies& a = *pair_.a;
  const Latencies& b = *pair_.b;
  if (a.is_coarse() || b.is_coarse()) return "finer buckets, or each call's latency";
  const double clock = std::abs(std::log(pair_.machine_ratio));
  if (clock > reach / 2) return "replays at one CPU clock speed: fix it, or make them again";
  const Bounds systematic = systematic_error(kUsualAlpha);
  const double fixed = std::max(systematic.low, systematic.high);
  if (fixed >= reach - clock) {
    const double uncertainty = std::max(a.uncertainty_ns(), b.uncertainty_ns());
    if (fixed < std::sqrt(2) * pair_.drift || uncertainty == 0)
      return pair_.drift > 0 ? "a machine that is known to --drift less, or a wider --tolerance"
                             : "a wider --tolerance";
    return fmt::format("a finer measurement, as these times are good to ±{}, or a --min-delta",
                       format_duration(std::max(1.0, uncertainty)));
  }
  const double room = std::sqrt((reach - clock) * (reach - clock) - fixed * fixed);
  // The critical value of t to expect once there are more runs.
  constexpr double kLaterCritical = 2.3;
  const double shortfall =
      kLaterCritical * std::hypot(a_.standard_error(), b_.standard_error()) / room;
  const double factor = std::max(2.0, shortfall * shortfall);
  const Latencies& noisier = a_.standard_error() > b_.standard_error() ? a : b;
  if (noisier.block_kind() != Latencies::Blocks::kRuns && !noisier.has_a_value_per_run())
    return fmt::format("about {} times as many calls", format_count(rounded_up_roughly(factor)));
  const auto runs =
      static_cast<double>(noisier.has_a_value_per_run() ? noisier.count() : noisier.processes());
  return fmt::format("about {} {}s a side", format_count(rounded_up_roughly(factor * runs)),
                     noisier.process_noun());
}

}  // namespace microflow
