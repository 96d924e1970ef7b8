// How well the share of calls up to some latency is known, from how much the blocks disagree on it.
#pragma once

#include <vector>

#include "stats/latencies.h"

namespace microflow {

// Stands for infinity, as the degrees of freedom of an error that is known and not estimated.
inline constexpr double kAmpleFreedom = 1e4;

struct ShareError {
  // One for each block. Their squares add up to the share's variance. Empty for a single block.
  std::vector<double> residuals;
  double freedom = kAmpleFreedom;

  double deviation() const;
};

enum class Ties : uint8_t { kIncluded, kExcluded };

ShareError share_error(const Latencies& latencies, double ns, Ties ties = Ties::kIncluded);

}  // namespace microflow
