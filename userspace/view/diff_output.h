// The output of `diff`, and the parts of it that other commands reuse.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "model/results/diff_result.h"

namespace microflow {

std::string diff_text(const DiffResult& result, bool is_verbose);
std::string diff_json(const DiffResult& result);
// Which of a label's values stand out, in a few sentences.
std::string ranking_text(const DiffRanking& ranking);
// Returns the warnings for stderr, without duplicates.
std::vector<std::string> diff_warnings(const DiffResult& result);

// Like format_duration(), but keeps fractions of a nanosecond, which a mean can have.
std::string format_fine_duration(double ns);

// For a time that is too short to tell from zero: "<5 ns".
std::string format_unresolved(double resolution_ns);

// These parts are shared with `replay --binary` and with reports on imported files.
std::string comparison_text(const Comparison& comparison, bool is_verbose);
std::string gate_text(const GateResult& gate);
nlohmann::ordered_json comparison_json(const Comparison& comparison);
nlohmann::ordered_json gate_json(const GateResult& gate);
nlohmann::ordered_json input_json(const DiffInput& input);
// Returns [LOW, HIGH]. HIGH is null if there is no upper bound.
nlohmann::ordered_json bounds_json(const std::optional<Bounds>& bounds);

}  // namespace microflow
