// `report --tails`.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "recording/summary.h"

namespace microflow {

// How many of a function's slowest calls are shown in full.
inline constexpr size_t kTailsInFull = 5;

// The trigger, what it caught, and how much it could see. Empty without --tail.
std::string watch_text(const FunctionSummary& summary);

// `missing_paths` says by call why it has no path.
std::string tails_text(const std::vector<FunctionSummary>& functions,
                       const std::map<RowId, std::string>& missing_paths);
std::string tails_json(const std::vector<FunctionSummary>& functions,
                       const std::map<RowId, std::string>& missing_paths);

}  // namespace microflow
