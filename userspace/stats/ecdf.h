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
  // Of the first `count` values.
  double weight_of_first(size_t count) const {
    return running_weights_.empty() ? static_cast<double>(count) : running_weights_[count];
  }
  double total_weight() const { return weight_of_first(values_.size()); }
  double weight_up_to(double value) const;
  double weight_below(double value) const;

  // By nearest rank. It must not be empty. A fraction outside 0 to 1 gives an extreme.
  double quantile(double fraction) const;

 private:
  std::vector<double> values_;
  std::vector<double> running_weights_;  // from 0; empty if every weight is 1
};

}  // namespace microflow
