// Estimates the error of the share of calls up to some latency, from how much that share varies
// between blocks.
#pragma once

#include <vector>

#include "stats/latencies.h"

namespace microflow {

// The degrees of freedom of an error that is known rather than estimated. It stands for infinity.
inline constexpr double kInfiniteFreedom = 1e4;

struct ShareError {
  // One for each block. Their squares add up to the share's variance. Empty for a single block.
  std::vector<double> residuals;
  double freedom = kInfiniteFreedom;

  double deviation() const;
};

enum class Ties : uint8_t { kIncluded, kExcluded };

ShareError share_error(const Latencies& latencies, double ns, Ties ties = Ties::kIncluded);

}  // namespace microflow
