// Chooses among the fits that match production's latencies, by where their time falls.
#pragma once

#include "replay/fit/state_families.h"

namespace microflow {

struct FitCandidate {
  Fit fit;
  double error = 0;
  size_t family = 0;
};

// Leaves in `finalists` those that the evidence allows, the likeliest first. Returns all that were
// tried. `outsiders` do not have production's latencies.
std::vector<FitResult::Candidate> choose_by_profile(std::vector<FitCandidate>& finalists,
                                                    std::vector<FitCandidate> outsiders,
                                                    const Trials& trials);

}  // namespace microflow
