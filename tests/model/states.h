// Puts the model in the starting states that the model tests name.
#pragma once

#include "explain/core/machine_state.h"
#include "measure/timing.h"
#include "recorded_calls.h"

namespace microflow {

// Returns a request for each call. `state` is best, cold-branches, l2, l3, dram, adverse or
// recorded-order.
std::vector<TimingRequest> requests_in(const std::string& state, const RecordedCalls& calls,
                                       Recipes recipes);

std::vector<Outcomes> modelled_outcomes(const RecordedCalls& calls,
                                        const std::vector<TimingRequest>& requests,
                                        const CoreParameters& core);

}  // namespace microflow
