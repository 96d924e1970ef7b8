// Latencies whose truth is known, and how often comparisons of them get it right.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "stats/latencies.h"

namespace microflow::simulation {

using Random = std::mt19937_64;
using Source = std::function<Latencies(Random&)>;
// Turns a standard normal value into a latency, and keeps the order.
using Shape = std::function<double(double)>;

inline double share_above(double z) { return std::erfc(z / std::sqrt(2)) / 2; }

inline double z_of(double fraction) {
  double z = 0;
  for (int step = 0; step < 50; ++step)
    z += std::ldexp(share_above(z) > 1 - fraction ? 4 : -4, -step);
  return z;
}

inline Shape lognormal(double sigma, double median = 1000) {
  return [=](double z) { return median * std::exp(sigma * z); };
}

inline Shape bimodal(double fast_share) {
  return
      [edge = z_of(fast_share)](double z) { return (z < edge ? 100 : 1000) * std::exp(0.15 * z); };
}

inline Shape pareto(double exponent) {
  return [=](double z) { return 100 * std::pow(share_above(z), -1 / exponent); };
}

// One process, in which each call has that correlation with the one before.
inline Source series(const Shape& shape, size_t count, double correlation = 0) {
  return [=](Random& random) {
    std::normal_distribution normal;
    const double fresh = std::sqrt(1 - correlation * correlation);
    std::vector<double> ns(count);
    double z = normal(random);
    for (double& value : ns) value = shape(z = correlation * z + fresh * normal(random));
    return Latencies::of_series(std::move(ns));
  };
}

// Several processes, each of which is faster or slower as a whole by about `luck`.
inline Source processes(const Shape& shape, size_t runs, size_t count, double luck) {
  return [=](Random& random) {
    std::normal_distribution normal;
    std::vector<Batch> batches(runs);
    for (Batch& batch : batches) {
      const double factor = std::exp(luck * normal(random));
      for (size_t call = 0; call < count; ++call) batch.add(factor * shape(normal(random)));
    }
    return Latencies::of_runs(std::move(batches), false);
  };
}

struct Tally {
  int changes = 0;  // slower, faster or mixed
  int same = 0;
  int shape_alarms = 0;                // by the readier of the two tests, at 5%
  std::map<std::string, int> covered;  // by quantile
  std::map<std::string, int> slower;

  int least_covered() const {
    return std::ranges::min_element(covered, {}, [](const auto& each) { return each.second; })
        ->second;
  }
};

// The label is the seed. `true_ratio` takes a quantile's z.
inline Tally run_trials(
    const std::string& label, int trials, const Source& a, const Source& b,
    const Shape& true_ratio = [](double) { return 1.0; }, bool tests_shapes = false) {
  std::seed_seq seed(label.begin(), label.end());
  Random random(seed);
  const ComparisonOptions options{.tests_shapes = tests_shapes};
  Tally tally;
  int kolmogorov_alarms = 0;
  int anderson_alarms = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const Latencies before = a(random);
    const Latencies after = b(random);
    const Comparison result = compare({{"", &before, &after}}, options).front();
    tally.changes += result.verdict < Change::kSame ? 1 : 0;
    tally.same += result.verdict == Change::kSame ? 1 : 0;
    for (const QuantileComparison& each : result.quantiles) {
      if (!each.interval) continue;
      const double truth = true_ratio(z_of(each.quantile.fraction));
      tally.covered[each.quantile.name] +=
          each.interval->low <= truth && truth <= each.interval->high ? 1 : 0;
      tally.slower[each.quantile.name] += each.change == Change::kSlower ? 1 : 0;
    }
    if (!result.tests) continue;
    kolmogorov_alarms += result.tests->kolmogorov_smirnov.p_value <= 0.05 ? 1 : 0;
    anderson_alarms += result.tests->anderson_darling->p_value <= 0.05 ? 1 : 0;
  }
  tally.shape_alarms = std::max(kolmogorov_alarms, anderson_alarms);
  return tally;
}

}  // namespace microflow::simulation
