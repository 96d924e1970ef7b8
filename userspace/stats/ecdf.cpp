#include "stats/ecdf.h"

#include <algorithm>
#include <cmath>

#include "stats/sort.h"

namespace microflow {

Ecdf::Ecdf(std::vector<double> values) : values_(sorted_latencies(std::move(values))) {}

Ecdf::Ecdf(std::vector<WeightedValue> values) : running_weights_{0} {
  if (!std::ranges::is_sorted(values, {}, &WeightedValue::ns))
    std::ranges::sort(values, {}, &WeightedValue::ns);
  for (const auto& [ns, weight] : values) {
    if (weight <= 0) continue;
    if (values_.empty() || values_.back() != ns) {
      values_.push_back(ns);
      running_weights_.push_back(running_weights_.back());
    }
    running_weights_.back() += weight;
  }
}

double Ecdf::weight_up_to(double value) const {
  return weight_of_first(std::ranges::upper_bound(values_, value) - values_.begin());
}

double Ecdf::weight_below(double value) const {
  return weight_of_first(std::ranges::lower_bound(values_, value) - values_.begin());
}

double Ecdf::quantile(double fraction) const {
  // The slack keeps 0.9 * 10 from asking for a little more than nine values.
  const double wanted = std::clamp(fraction, 0.0, 1.0) * total_weight() * (1 - 1e-14);
  const size_t rank =
      running_weights_.empty()
          ? static_cast<size_t>(std::ceil(wanted))
          : std::ranges::lower_bound(running_weights_, wanted) - running_weights_.begin();
  return values_[std::clamp<size_t>(rank, 1, values_.size()) - 1];
}

}  // namespace microflow
