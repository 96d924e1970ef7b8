// Predicts a new build's change in production, from its changes in the states that production may
// be in.
#pragma once

#include "model/results/replay_result.h"
#include "stats/gate.h"

namespace microflow {

// Gives each of the scenarios that has timings its comparison. They share one chance of a false
// alarm.
void compare_builds_in(const std::vector<std::pair<std::string, ScenarioResult*>>& scenarios,
                       ComparisonOptions options);

// Fills in the rest of `prediction` from its states, of which the first is the likeliest.
// `production_ns` is the median that those were fitted to.
void predict(BuildPrediction& prediction, const std::string& function,
             std::optional<double> production_ns, const ComparisonOptions& options);

// The states in which more runs could decide the gate. There are none once it is decided, or once
// one state is surely within a limit and another surely above it.
std::vector<size_t> open_states(const BuildPrediction& prediction, const Gate& gate);

}  // namespace microflow
