// Formats the arguments and results of calls, as text and as JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "model/summary.h"
#include "model/value_reader.h"

namespace microflow {

using Json = nlohmann::ordered_json;

// Converts a value to JSON. Each part that is missing or truncated is noted in `incomplete`, under
// a key that starts with `path`.
Json value_json(const Value& value, const std::string& path, Json& incomplete);
std::string value_text(const Value& value);

// Returns an object with "args", "return" and "incomplete". The last says which parts of the other
// two are missing, and why.
Json call_values_json(const Function& function, const Call& call);

// Formats a call as a debugger would: (key=0x7f00 "abc", at={x = 1, y = 2}) = 3
// With `is_brief`, long values are cut, so that all fit in about 100 columns.
std::string call_text(const Function& function, const Call& call, bool is_brief = false);

// Like the two functions above, but they return nulls or an empty string if the run used `--capture
// none`, whose slow calls have no values.
Json captured_values_json(const FunctionSummary& summary, const Call& call);
std::string captured_call_text(const FunctionSummary& summary, const Call& call,
                               bool is_brief = false);

}  // namespace microflow
