// Puts the model in the states that the cases name.
#pragma once

#include "mfir/machine_state.h"
#include "recorded_calls.h"
#include "replay/timing.h"

namespace microflow {

// One for each call. `state` is best, cold-branches, l2, l3, dram, adverse or recorded-order.
std::vector<Shot> shots_in(const std::string& state, const RecordedCalls& calls, Recipes recipes);

std::vector<Outcomes> modelled_outcomes(const RecordedCalls& calls, const std::vector<Shot>& shots,
                                        const CoreParameters& core);

}  // namespace microflow
