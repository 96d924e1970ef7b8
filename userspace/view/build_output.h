// What `replay --binary` adds to a replay's output, as text and as JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "model/results/replay_result.h"

namespace microflow {

std::string build_text(const FunctionReplay& function, const BuildResult& build, bool is_verbose);
// Returns the members to add to the function's JSON object.
nlohmann::ordered_json build_json(const FunctionReplay& function, const BuildResult& build);

}  // namespace microflow
