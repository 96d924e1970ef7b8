#pragma once

#include <string>

#include "stats/quantile_estimate.h"

namespace microflow {

// One quantile of B over the same one of A. Each side's reach below and above is added in
// quadrature (Zou and Donner's MOVER), which keeps a skewed interval skewed.
class RatioEstimate {
 public:
  // Both sides must reach the quantile.
  RatioEstimate(const LatencyPair& pair, double fraction);

  bool has_interval() const { return a_.has_error() && b_.has_error(); }
  double ratio() const;
  // Misses the true ratio with probability `alpha`.
  Bounds interval(double alpha) const;
  // What would shrink the 95% interval to `reach` either way, as a logarithm. In words.
  std::string needed_for(double reach) const;

 private:
  bool is_paired() const;
  // Of the logarithm, with sampling error alone.
  Bounds sampling_bounds(double alpha) const;
  Bounds systematic_reach(double alpha) const;

  const LatencyPair& pair_;
  QuantileEstimate a_;
  QuantileEstimate b_;
};

}  // namespace microflow
