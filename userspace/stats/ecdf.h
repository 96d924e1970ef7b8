// The empirical cumulative distribution function that the comparisons are built on.
#pragma once

#include <span>
#include <vector>

namespace microflow {

struct WeightedValue {
  double ns = 0;
  double weight = 1;
};

// An empirical distribution function: sorted, non-negative values, with or without weights.
class Ecdf {
 public:
  Ecdf() = default;
  explicit Ecdf(std::vector<double> values);
  explicit Ecdf(std::vector<WeightedValue> values);

  bool empty() const { return values_.empty(); }
  std::span<const double> values() const { return values_; }
  // The total weight of the `count` smallest values.
  double weight_of_first(size_t count) const {
    return running_weights_.empty() ? static_cast<double>(count) : running_weights_[count];
  }
  double total_weight() const { return weight_of_first(values_.size()); }
  double weight_up_to(double value) const;
  double weight_below(double value) const;

  // The nearest-rank quantile. The Ecdf must not be empty. `fraction` is clamped to between 0 and
  // 1.
  double quantile(double fraction) const;

 private:
  std::vector<double> values_;
  std::vector<double> running_weights_;  // prefix sums that start at 0; empty if every weight is 1
};

}  // namespace microflow
