// How full the window and its queues are over the course of a modelled call.
#pragma once

#include <vector>

#include "explain/core/timeline.h"

namespace microflow {

// Splits the call into at most `most_samples` equal stretches. The entries that wrong paths take in
// the window are counted apart, and those in its queues not at all.
std::vector<Occupancy> occupancy_of(const DecodedCall& call, const Timeline& timeline,
                                    const CoreParameters& core, size_t most_samples);

Occupancy capacity_of(const CoreParameters& core);

}  // namespace microflow
