// The sampling error of one quantile of one side, on a logarithmic scale.
//
// Where each run shows the quantile by itself, the runs' own quantiles are the sample, as in a t
// test. Otherwise the error of the share of calls up to a latency is turned into one of the latency
// (Woodruff's interval). That error is judged afresh at each candidate end, so a tail that comes
// from a single burst does not count as evidence.
#pragma once

#include <vector>

#include "stats/latencies.h"

namespace microflow {

class QuantileEstimate {
 public:
  // `latencies` must reach the quantile, and outlive this. See LatencyPair::has_same_inputs.
  QuantileEstimate(const Latencies& latencies, double fraction, bool has_same_inputs);

  const Latencies& latencies() const { return latencies_; }
  // False for a single value.
  bool has_error() const { return latencies_.count() > 1; }
  // These are natural logarithms of nanoseconds, or differences of them.
  double value() const { return value_; }
  double centre() const { return centre_; }
  double standard_error() const { return standard_error_; }
  const std::vector<double>& run_values() const { return run_values_; }  // may be empty
  double freedom() const { return freedom_; }

  // Around centre(), at `critical` standard errors, out to the edges of any buckets.
  Bounds sampling_bounds(double critical) const;
  // How far below and above the true value may be, whatever the number of calls.
  Bounds systematic_reach() const;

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

// From at least two values.
MeanEstimate estimate_mean(const std::vector<double>& values);

// The degrees of freedom of the sum of two errors (Welch and Satterthwaite).
double combined_freedom(double first_error, double first_freedom, double second_error,
                        double second_freedom);

}  // namespace microflow
