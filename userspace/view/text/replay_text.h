// The text output of `replay`.
#pragma once

#include <string>
#include <vector>

#include "model/results/replay_result.h"

namespace microflow {

// Names the fit's state, and says how well its profile matches production's.
std::string profile_text(const FitResult& fit);
std::string replay_text(const ReplayResult& result, const std::vector<Quantile>& quantiles,
                        bool is_verbose);
// What the replay found, in a sentence or two.
std::string replay_conclusion(const FunctionReplay& function);

// What `fitted` has been fitted to, in words.
const char* fit_target_name(const FunctionReplay& function);

}  // namespace microflow
