// The parts that a report's page and a replay's both have.
#pragma once

#include <string>

#include "recording/summary.h"
#include "view/html_curves.h"

namespace microflow {

inline constexpr const char* kPageHoldsArguments =
    "The page names hosts, paths and functions, and may hold the values of arguments.";

// Where and when it was recorded, and whatever makes its latencies less than the whole truth.
Html recording_heading(const FunctionSummary& summary);

Html recording_facts(const FunctionSummary& summary);
// How many calls verified, and why the others did not.
Html statuses_fact(const StatusTally& tally);

QuantileRow production_row(Recording& recording, const FunctionSummary& summary);
// What the intervals of that row allow for.
std::string production_bands(const FunctionSummary& summary);

}  // namespace microflow
