// Shows latency distributions on a terminal, as tables and charts.
#pragma once

#include <string>
#include <vector>

#include "stats/distribution.h"

namespace microflow {

struct LatencyRow {
  std::string label;
  const Distribution* latency;
  std::string basis;  // where the numbers come from
};

// Returns a table of quantiles, followed by a note on each kind of missing value in it.
std::string percentile_table(const std::vector<LatencyRow>& rows,
                             const std::vector<Quantile>& quantiles);

// Plots the fraction of calls up to each latency. Each curve is drawn with the first letter of its
// label.
std::string ecdf_chart(const std::vector<LatencyRow>& all);

struct HistogramBin {
  std::optional<double> from_ns;  // the first and the last may be open-ended
  std::optional<double> to_ns;
  double share = 0;
};

// Returns up to about 16 bins on a logarithmic scale, or none if every call is too short to
// measure.
std::vector<HistogramBin> histogram_bins(const Distribution& latency);

std::string histogram_chart(const Distribution& latency);

}  // namespace microflow
