#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "recording/diff_result.h"

namespace microflow {

std::string diff_text(const DiffResult& result);
std::string diff_json(const DiffResult& result);
// For stderr, each once.
std::vector<std::string> diff_warnings(const DiffResult& result);

// Unlike format_duration(), it keeps the fractions of a nanosecond that a mean can have.
std::string format_fine_duration(double ns);

// The parts that any comparison of two builds has.
std::string comparison_text(const Comparison& comparison);
std::string gate_text(const GateResult& gate);
nlohmann::ordered_json comparison_json(const Comparison& comparison);
nlohmann::ordered_json gate_json(const GateResult& gate);
nlohmann::ordered_json input_json(const DiffInput& input);
// [LOW, HIGH], with null for an end that is unbounded.
nlohmann::ordered_json bounds_json(const std::optional<Bounds>& bounds);

}  // namespace microflow
