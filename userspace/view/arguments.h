#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "recording/summary.h"
#include "view/value_reader.h"

namespace microflow {

using Json = nlohmann::ordered_json;

// What is missing from it goes into `incomplete`, under `path`.
Json value_json(const Value& value, const std::string& path, Json& incomplete);
std::string value_text(const Value& value);

// "args", "return", and "incomplete", which says by path what is missing from them and why.
Json call_values_json(const Function& function, const Call& call);

// As a debugger would: (key=0x7f00 "abc", at={x = 1, y = 2}) = 3
std::string call_text(const Function& function, const Call& call);

// The same two, but all null or empty for a slow call of `--capture none`.
Json captured_values_json(const FunctionSummary& summary, const Call& call);
std::string captured_call_text(const FunctionSummary& summary, const Call& call);

}  // namespace microflow
