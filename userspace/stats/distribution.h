// Quantiles, weighted latency distributions, and basic summary statistics.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stats/histogram.h"

namespace microflow {

struct Quantile {
  std::string name;  // "p99.9"
  double fraction;   // 0.999
};

// "p50,p99.99"
std::vector<Quantile> parse_quantiles(std::string_view text);
std::vector<Quantile> default_quantiles();

// The number of samples needed to estimate a quantile. With fewer, there is over a 5% chance that
// the true quantile lies outside all of them, so no 95% bound on it exists.
uint64_t samples_needed(double fraction);

// The middle value, or the mean of the middle two. `values` must not be empty.
double median(std::vector<double> values);

// Student's 95% interval for the mean. Nothing from fewer than two values.
std::optional<std::pair<double, double>> interval_of_mean(const std::vector<double>& values);

// Weighted latencies in nanoseconds, with a resolution: the smallest latency that can be told from
// zero. Queries return nullopt where the data cannot support an answer.
class Distribution {
 public:
  Distribution() = default;
  // `weights` gives the total weight at each value. It comes from `count` calls, with an effective
  // sample size of `effective_count`.
  Distribution(std::map<double, double> weights, uint64_t count, double effective_count);

  void add(double value, double weight = 1);
  // Adds a histogram with `offset` taken off every value.
  void add(const Histogram& histogram, double offset, double weight = 1);
  // The resolution becomes the coarser of the two.
  void add(const Distribution& other);
  void set_resolution(double resolution) { resolution_ = resolution; }
  // Says that each input was timed this many times. Repetitions do not add to the effective count.
  void set_repetitions(int repetitions) { repetitions_ = repetitions; }

  uint64_t count() const { return count_; }
  double resolution() const { return resolution_; }
  const std::map<double, double>& weights() const { return weights_; }
  double total_weight() const { return total_weight_; }

  // The effective sample size, which unequal weights make smaller than the count (Kish's formula).
  double effective_count() const;
  bool has_samples_for(double fraction) const;
  // Whether it is only the unequal weights that leave too few samples.
  bool is_too_uneven_for(double fraction) const;

  std::optional<double> quantile(double fraction) const;
  std::optional<double> min() const { return resolved(min_); }
  std::optional<double> max() const { return resolved(max_); }

  // The nearest-rank quantile, even if there are too few samples. The distribution must not be
  // empty.
  double unchecked_quantile(double fraction) const;
  double share_up_to(double value) const;
  // What remains when a part of it is taken out. The part's values need only be near its own.
  Distribution without(const Distribution& part) const;

 private:
  std::optional<double> resolved(double value) const;
  void extend(double min, double max, uint64_t count);

  std::map<double, double> weights_;
  uint64_t count_ = 0;
  double total_weight_ = 0;
  double squared_weights_ = 0;
  double min_ = 0;
  double max_ = 0;
  double resolution_ = 0;
  int repetitions_ = 1;
};

}  // namespace microflow
