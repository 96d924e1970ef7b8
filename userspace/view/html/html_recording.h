// The blocks that the pages of `report` and `replay` share.
#pragma once

#include <string>

#include "model/summary.h"
#include "recording/recording.h"
#include "view/html/html_curves.h"

namespace microflow {

inline constexpr const char* kPageHoldsArguments =
    "The page names hosts, paths and functions, and may hold the values of arguments.";

// Says where and when the function was recorded, and warns if its latencies are incomplete.
Html recording_heading(const FunctionSummary& summary);

Html recording_facts(const FunctionSummary& summary);
// How many calls verified, and why the others did not.
Html statuses_fact(const StatusTally& tally);

QuantileRow production_row(Recording& recording, const FunctionSummary& summary);
// Returns a phrase that says which sources of error the intervals of production_row() include.
std::string production_bands(const FunctionSummary& summary);

}  // namespace microflow
