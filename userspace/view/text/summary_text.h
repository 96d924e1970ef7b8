// The parts that a report and a replay both print.
#pragma once

#include <string>

#include "recording/summary.h"

namespace microflow {

// Whether `explore` made its calls, so that it has nothing of production's.
inline bool is_explored(const FunctionSummary& summary) { return summary.run.kind == "explore"; }
std::string explored_note(const FunctionSummary& summary);

std::string heading(const FunctionSummary& summary);
// How many calls verified, and why the others did not.
std::string statuses_text(const StatusTally& tally, const FunctionSummary& summary);
std::string share(uint64_t part, uint64_t whole);

}  // namespace microflow
