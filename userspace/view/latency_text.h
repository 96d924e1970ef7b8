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

// Bars over a logarithmic scale.
std::string histogram_chart(const Distribution& latency);

}  // namespace microflow
