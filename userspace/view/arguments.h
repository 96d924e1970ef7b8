#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "recording/model.h"

namespace microflow {

using Json = nlohmann::ordered_json;

// A call's arguments by name, and its result, which is null if it has none that we know.
Json arguments_json(const Function& function, const Call& call);
Json result_json(const Function& function, const Call& call);

// "(arg0=1, arg1=0x7f00) = 3"
std::string call_text(const Function& function, const Call& call);

}  // namespace microflow
