// Confidence intervals for the change in one quantile.
#pragma once

#include <string>

#include "stats/quantile_estimate.h"

namespace microflow {

// Estimates the ratio of one quantile of B to the same quantile of A. The two sides' lower and
// upper errors are added in quadrature separately (Zou and Donner's MOVER method), which preserves
// the skew of an interval.
class RatioEstimate {
 public:
  // Both sides must have enough data for the quantile (Latencies::reaches).
  RatioEstimate(const LatencyPair& pair, double fraction);

  bool has_interval() const { return a_.has_error() && b_.has_error(); }
  double ratio() const;
  // A confidence interval that misses the true ratio with probability `alpha`.
  Bounds interval(double alpha) const;
  // Advice, in words, on how to shrink the 95% interval of the log ratio to a half-width of
  // `reach`.
  std::string needed_for(double reach) const;

 private:
  bool is_paired() const;
  double offset_share() const;
  bool does_offset_cancel() const;
  // The interval of the log ratio, from sampling error alone.
  Bounds sampling_bounds(double alpha) const;
  Bounds systematic_error(double alpha) const;

  const LatencyPair& pair_;
  QuantileEstimate a_;
  QuantileEstimate b_;
};

}  // namespace microflow
