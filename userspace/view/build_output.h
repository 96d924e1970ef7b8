// What `replay --binary` adds to a replay's results.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "recording/replay_result.h"

namespace microflow {

std::string build_text(const FunctionReplay& function, const BuildResult& build);
// Members for the function's object.
nlohmann::ordered_json build_json(const FunctionReplay& function, const BuildResult& build);

}  // namespace microflow
