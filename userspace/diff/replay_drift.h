// How far two replays of the same code may differ. The runs of one follow each other within
// seconds, and share its clock speed and its neighbours, so their spread does not show this.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diff/source.h"

namespace microflow {

// See LatencyPair.
struct ReplayDrift {
  double share = 0;
  double machine_ratio = 1;
  std::vector<std::string> warnings;
};

// None unless both are replays, and not the same one.
ReplayDrift drift_between(const DiffSeries& a, const DiffSeries& b,
                          std::optional<double> known_share);

}  // namespace microflow
