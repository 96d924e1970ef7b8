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

// With a note on each kind of missing value.
std::string percentile_table(const std::vector<LatencyRow>& rows,
                             const std::vector<Quantile>& quantiles);

// The share of calls up to each latency, with each curve drawn in its label's first letter.
std::string ecdf_chart(const std::vector<LatencyRow>& all);

struct HistogramBin {
  std::optional<double> from_ns;  // the first and the last may be open-ended
  std::optional<double> to_ns;
  double share = 0;
};

// At most about 16, on a logarithmic scale. None if no call can be told from the floor.
std::vector<HistogramBin> histogram_bins(const Distribution& latency);

std::string histogram_chart(const Distribution& latency);

}  // namespace microflow
