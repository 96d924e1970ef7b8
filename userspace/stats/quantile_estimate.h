// Estimates the sampling error of one quantile of one side, on a logarithmic scale.
//
// If every run has enough calls for the quantile, the runs' own quantiles are treated as a sample,
// as in a t test. Otherwise it uses Woodruff's interval, which finds the error of the share of
// calls up to a latency, and maps that back to latencies. The error is estimated again at each
// candidate end of the interval, so a tail that comes from a single burst does not count as
// evidence.
#pragma once

#include <vector>

#include "stats/latencies.h"

namespace microflow {

class QuantileEstimate {
 public:
  // `latencies` must have enough data for the quantile (Latencies::reaches), and must outlive this
  // object. See LatencyPair::has_same_inputs for the last parameter.
  QuantileEstimate(const Latencies& latencies, double fraction, bool has_same_inputs);

  const Latencies& latencies() const { return latencies_; }
  // False if there is only one value, whose error cannot be estimated.
  bool has_error() const { return latencies_.count() > 1; }
  // These are natural logarithms of nanoseconds, or differences of them.
  double value() const { return value_; }
  double centre() const { return centre_; }
  double standard_error() const { return standard_error_; }
  const std::vector<double>& run_values() const { return run_values_; }  // may be empty
  double freedom() const { return freedom_; }

  // The interval of `critical` standard errors around centre(), widened to the edges of any
  // buckets.
  Bounds sampling_bounds(double critical) const;
  // How far below and above the estimate the true value may be, however many calls there are.
  // Without `counts_offset`, that leaves out the error which is a number of nanoseconds.
  Bounds systematic_error(bool counts_offset = true) const;

 private:
  double log_of(double ns) const;
  double independent_deviation() const;
  double end_by_shares(double critical) const;
  bool is_past_slowest(double end) const;
  void estimate_from_runs(bool has_same_inputs);

  const Latencies& latencies_;
  double fraction_;
  double value_;
  double centre_;
  double standard_error_ = 0;
  double freedom_ = 1;
  std::vector<double> run_values_;
};

struct MeanEstimate {
  double mean = 0;
  double standard_error = 0;
};

// Needs at least two values.
MeanEstimate estimate_mean(const std::vector<double>& values);

// The degrees of freedom of the sum of two errors (Welch and Satterthwaite).
double combined_freedom(double first_error, double first_freedom, double second_error,
                        double second_freedom);

}  // namespace microflow
