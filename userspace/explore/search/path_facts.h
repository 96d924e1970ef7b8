// What is shown of one path, apart from its condition and its time.
#pragma once

#include "explore/follower.h"
#include "explore/seed_planner.h"
#include "view/explore_result.h"

namespace microflow {

// `call` has that input, and its results.
ExploredPath describe_path(const Seed& seed, const Input& input, const Course& course,
                           const Call& call, const Function& function, const InputPlan& plan,
                           SymbolMap& symbols);

// "n", "text[0..62]"
std::vector<std::string> names_of_inputs(const Seed& seed);

}  // namespace microflow
