// Estimates how much two replays of the same code may differ. The runs within one replay are
// seconds apart, and share the same clock speed and background load, so their spread does not show
// this drift.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diff/source.h"

namespace microflow {

// See LatencyPair::drift and LatencyPair::machine_ratio.
struct ReplayDrift {
  double share = 0;
  double machine_ratio = 1;
  std::vector<std::string> warnings;
};

// The drift is zero unless the two series come from different replays.
ReplayDrift drift_between(const DiffSeries& a, const DiffSeries& b,
                          std::optional<double> known_share);

}  // namespace microflow
