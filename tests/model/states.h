// Puts the real CPU and the model through the same shots.
#pragma once

#include "mfir/machine_state.h"
#include "mfir/own_core.h"
#include "recorded_calls.h"
#include "replay/timing.h"

namespace microflow {

// One for each call. `state` is best, cold-branches, l2, l3, dram, adverse or recorded-order.
std::vector<Shot> shots_in(const std::string& state, const RecordedCalls& calls, Recipes recipes);

// For each shot, the median over rounds, each in a fresh process.
std::vector<double> native_cycles(const RecordedCalls& calls, const std::vector<Shot>& shots,
                                  OwnCore& own_core);

std::vector<Outcomes> modelled_outcomes(const RecordedCalls& calls, const std::vector<Shot>& shots,
                                        const CoreParameters& core);

}  // namespace microflow
