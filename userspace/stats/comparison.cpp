#include "stats/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "stats/ratio_estimate.h"
#include "stats/shape_tests.h"
#include "stats/special_functions.h"

namespace microflow {
namespace {

double tolerance_at(double fraction, double at_median) {
  return at_median * std::exp2(std::floor(-std::log10(std::min(fraction, 1 - fraction)) + 1e-6));
}

bool both_reach(const LatencyPair& pair, const Quantile& quantile) {
  return pair.a->reaches(quantile.fraction) && pair.b->reaches(quantile.fraction);
}

void explain_out_of_reach(const LatencyPair& pair, QuantileComparison& result) {
  const auto& [name, fraction] = result.quantile;
  const bool has_means =
      pair.a->kind() == ValueKind::kBatchMeans || pair.b->kind() == ValueKind::kBatchMeans;
  const bool in_a = pair.a->reaches(fraction);
  const bool in_b = pair.b->reaches(fraction);
  result.is_out_of_reach = true;
  if (has_means && fraction != 0.5) {
    result.obstacle = "means of batches show no tail";
    result.needed = "each call's latency";
    return;
  }
  const std::string count = format_count(samples_needed(fraction));
  result.obstacle = fmt::format("takes {} values{}", count,
                                in_a   ? ", and B has fewer"
                                : in_b ? ", and A has fewer"
                                       : "");
  result.needed = fmt::format("{} values a side for {}", count, name);
}

std::string why_unmeasured(const Latencies& side, double fraction) {
  if (std::isinf(side.extent_of(side.unchecked_quantile(fraction)).high))
    return "in an open-ended bucket";
  return "too short to measure";
}

Change judge_quantile(const QuantileComparison& result, double ratio, double a_ns,
                      const ComparisonOptions& options) {
  const double floor = 1 + options.min_delta_ns / a_ns;
  const double least = std::max(1 + options.min_effect, floor);
  const double least_fall = std::min(1 / (1 + options.min_effect), 2 - floor);
  if (result.joint_interval->low > 1 && ratio >= least) return Change::kSlower;
  if (result.joint_interval->high < 1 && ratio <= least_fall) return Change::kFaster;
  const auto [low, high] = *result.interval;
  // The printed interval shows a change, but the joint interval, which corrects for multiple
  // comparisons, does not.
  if (low >= least || high <= least_fall) return Change::kInconclusive;
  const double allowed = 1 + std::max(result.tolerance, options.min_effect);
  return high <= std::max(allowed, floor) && low >= std::min(1 / allowed, 2 - floor)
             ? Change::kSame
             : Change::kInconclusive;
}

QuantileComparison compare_quantile(const LatencyPair& pair, const Quantile& quantile,
                                    double joint_alpha, const ComparisonOptions& options) {
  const double fraction = quantile.fraction;
  QuantileComparison result{quantile, pair.a->quantile(fraction), pair.b->quantile(fraction)};
  result.tolerance = tolerance_at(fraction, options.tolerance);
  if (!both_reach(pair, quantile)) {
    explain_out_of_reach(pair, result);
    return result;
  }
  if (result.a_ns && result.b_ns && *result.a_ns > 0) {
    result.ratio = *result.b_ns / *result.a_ns;
  } else {
    result.obstacle = why_unmeasured(result.b_ns ? *pair.a : *pair.b, fraction);
  }
  const RatioEstimate estimate(pair, fraction);
  if (!estimate.has_interval()) {
    result.obstacle = "one value has no spread";
    result.needed = "several runs a side";
    return result;
  }
  const double a_ns = std::max(pair.a->unchecked_quantile(fraction), pair.a->uncertainty_ns());
  if (a_ns == 0) {
    result.needed = "a finer measurement";
    return result;
  }
  result.interval = estimate.interval(options.alpha);
  result.joint_interval = estimate.interval(joint_alpha);
  double ratio = estimate.ratio();
  if (pair.a->is_coarse() || pair.b->is_coarse()) {
    // Values in neighbouring buckets may be almost equal, so use the smallest change in the
    // interval.
    ratio = std::clamp(1.0, result.interval->low, result.interval->high);
    if (result.obstacle.empty()) result.obstacle = "the values are the tops of wide buckets";
  }
  result.change = judge_quantile(result, ratio, a_ns, options);
  if (result.change == Change::kInconclusive) {
    // Ask for an interval narrow enough either to confirm the apparent change, or to rule out one
    // beyond the tolerance.
    const double seen = std::abs(std::log(estimate.ratio()));
    result.needed =
        estimate.needed_for(std::max(seen * 2 / 3, std::log1p(result.tolerance) - seen));
  }
  return result;
}

std::string changes_in_words(const Comparison& comparison, Change change) {
  std::vector<std::string> parts;
  for (const QuantileComparison& each : comparison.quantiles) {
    if (each.change != change) continue;
    parts.push_back(fmt::format(
        "{} ({})", each.quantile.name,
        each.obstacle.empty() ? format_ratio(*each.ratio) : format_interval(*each.interval)));
  }
  return join(parts, ", ");
}

std::string bounds_in_words(const Comparison& comparison) {
  std::vector<std::string> parts;
  for (const QuantileComparison& each : comparison.quantiles) {
    if (each.change != Change::kSame) continue;
    const double most = std::max(each.interval->high - 1, 1 - each.interval->low);
    parts.push_back(
        fmt::format("{:.0f}% at {}", std::max(1.0, std::ceil(100 * most)), each.quantile.name));
  }
  return join(parts, ", ");
}

void conclude(Comparison& comparison) {
  const std::string slower = changes_in_words(comparison, Change::kSlower);
  const std::string faster = changes_in_words(comparison, Change::kFaster);
  const std::string same = bounds_in_words(comparison);
  std::vector<const QuantileComparison*> open;
  std::vector<std::string> open_names;
  for (const QuantileComparison& each : comparison.quantiles) {
    if (each.change != Change::kInconclusive || each.is_out_of_reach) continue;
    open.push_back(&each);
    open_names.push_back(each.quantile.name);
  }
  if (!slower.empty() && !faster.empty()) {
    comparison.verdict = Change::kMixed;
    comparison.summary = fmt::format("B is slower at {}, and faster at {}.", slower, faster);
  } else if (!slower.empty() || !faster.empty()) {
    comparison.verdict = slower.empty() ? Change::kFaster : Change::kSlower;
    comparison.summary =
        fmt::format("B is {} at {}{}.", name_of(comparison.verdict), slower, faster);
  } else if (open.empty() && !same.empty()) {
    comparison.verdict = Change::kSame;
    comparison.summary = fmt::format("Any change is under {}.", same);
  } else if (open.empty()) {
    comparison.summary = "The data reaches none of these quantiles.";
    if (!comparison.quantiles.empty()) comparison.needed = comparison.quantiles.front().needed;
  } else {
    comparison.summary =
        fmt::format("The data neither shows nor rules out a change at {}.", join(open_names, ", "));
    comparison.needed = fmt::format("for {}, {}", open_names.front(), open.front()->needed);
  }
}

std::vector<CurvePoint> curve_without_bands(const auto& latencies) {
  constexpr int kPointsEachWay = 112;
  constexpr double kLogitStep = 0.125;  // 112 such steps reach about one in a million
  std::vector<CurvePoint> curve;
  for (int point = -kPointsEachWay; point <= kPointsEachWay; ++point) {
    const double fraction = 1 / (1 + std::exp(-point * kLogitStep));
    if (const auto ns = latencies.quantile(fraction)) curve.push_back({fraction, *ns});
  }
  return curve;
}

}  // namespace

const char* name_of(Change change) {
  static constexpr std::array kNames = {"slower", "faster", "mixed", "same", "inconclusive"};
  return kNames.at(static_cast<size_t>(change));
}

std::string format_ratio(double ratio) {
  if (ratio >= 100) return fmt::format("{:.0f}x", ratio);
  if (ratio >= 3) return fmt::format("{:.1f}x", ratio);
  const double percent = 100 * (ratio - 1);
  if (ratio > 0 && ratio < 0.001) return "-99.9%";
  return fmt::format("{:+.{}f}%", percent, percent >= 99.95 ? 0 : 1);
}

std::string format_interval(const Bounds& ratios) {
  // With few runs, the upper end can be finite but so large that it means nothing.
  const bool is_open = ratios.high > 1e6 * std::max(1.0, ratios.low);
  if (is_open) return ratios.low < 0.001 ? "unbounded" : "at least " + format_ratio(ratios.low);
  if (ratios.low == 0) return "at most " + format_ratio(ratios.high);
  return format_ratio(ratios.low) + " to " + format_ratio(ratios.high);
}

std::vector<Comparison> compare(const std::vector<LatencyPair>& pairs,
                                const ComparisonOptions& options) {
  // Bonferroni's correction holds however the tests depend on each other.
  double tests = 0;
  for (const LatencyPair& pair : pairs) {
    for (const Quantile& quantile : options.quantiles) tests += both_reach(pair, quantile) ? 1 : 0;
  }
  tests *= static_cast<double>(options.questions);
  std::vector<Comparison> comparisons;
  for (const LatencyPair& pair : pairs) {
    Comparison& comparison = comparisons.emplace_back(Comparison{pair.name});
    for (const Quantile& quantile : options.quantiles) {
      comparison.quantiles.push_back(
          compare_quantile(pair, quantile, options.alpha / std::max(1.0, tests), options));
    }
    if (options.tests_shapes) comparison.tests = test_shapes(*pair.a, *pair.b);
    comparison.spans_processes = pair.a->processes() > 1 && pair.b->processes() > 1;
    conclude(comparison);
  }
  return comparisons;
}

void judge_intervals(Comparison& comparison, const ComparisonOptions& options) {
  for (QuantileComparison& each : comparison.quantiles) {
    each.tolerance = tolerance_at(each.quantile.fraction, options.tolerance);
    if (each.interval) each.change = judge_quantile(each, *each.ratio, *each.a_ns, options);
  }
  conclude(comparison);
}

Comparison covering(const std::vector<Comparison>& comparisons, double scale,
                    const ComparisonOptions& options) {
  Comparison all{comparisons.front().name, comparisons.front().quantiles};
  all.spans_processes = comparisons.front().spans_processes;
  const auto widen = [](std::optional<Bounds>& bounds, const std::optional<Bounds>& other) {
    bounds = {std::min(bounds->low, other->low), std::max(bounds->high, other->high)};
  };
  for (size_t index = 0; index < all.quantiles.size(); ++index) {
    QuantileComparison& result = all.quantiles[index];
    for (const Comparison& comparison : comparisons) {
      const QuantileComparison& other = comparison.quantiles.at(index);
      if (!result.interval || !other.interval) continue;
      widen(result.interval, other.interval);
      widen(result.joint_interval, other.joint_interval);
      if (result.needed.empty()) result.needed = other.needed;
    }
    for (std::optional<Bounds>* bounds : {&result.interval, &result.joint_interval}) {
      const auto scaled = [&](double ratio) { return std::max(0.0, 1 + scale * (ratio - 1)); };
      if (*bounds) widen(*bounds, Bounds{scaled((*bounds)->low), scaled((*bounds)->high)});
    }
    if (!result.interval || result.change == Change::kInconclusive) continue;
    result.change = judge_quantile(result, result.ratio.value_or(result.interval->low),
                                   std::max(result.a_ns.value_or(1), 1.0), options);
    if (result.change == Change::kInconclusive && result.needed.empty())
      result.needed = "evidence of which state applies";
  }
  conclude(all);
  return all;
}

std::vector<CurvePoint> quantile_curve(const Latencies& latencies) {
  std::vector<CurvePoint> curve = curve_without_bands(latencies);
  for (CurvePoint& point : curve) point.band = quantile_bounds(latencies, point.fraction);
  return curve;
}

std::vector<CurvePoint> quantile_curve(const Distribution& latency) {
  return curve_without_bands(latency);
}

std::optional<Bounds> quantile_bounds(const Latencies& latencies, double fraction) {
  if (!latencies.quantile(fraction)) return std::nullopt;
  const QuantileEstimate estimate(latencies, fraction, false);
  if (!estimate.has_error()) return std::nullopt;
  const Bounds sampling = estimate.sampling_bounds(critical_t(kUsualAlpha, estimate.freedom()));
  const Bounds systematic = estimate.systematic_error();
  const double centre = estimate.centre();
  const double ns = *latencies.quantile(fraction);
  return Bounds{
      std::min(ns, std::exp(centre - std::hypot(centre - sampling.low, systematic.low))),
      std::max(ns, std::exp(centre + std::hypot(sampling.high - centre, systematic.high)))};
}

}  // namespace microflow
