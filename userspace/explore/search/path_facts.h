// Describes one path for the report, except for its condition and its time.
#pragma once

#include "explore/inputs/seed_planner.h"
#include "explore/search/follower.h"
#include "model/results/explore_result.h"

namespace microflow {

// `call` must hold `input` and the results of running it.
ExploredPath describe_path(const Seed& seed, const Input& input, const RunTrace& trace,
                           const Call& call, const Function& function, const InputPlan& plan,
                           SymbolMap& symbols);

// Returns names such as "n" and "text[0..62]".
std::vector<std::string> names_of_inputs(const Seed& seed);

}  // namespace microflow
