// The parts that a report and a replay both print.
#pragma once

#include <string>

#include "recording/summary.h"

namespace microflow {

std::string heading(const FunctionSummary& summary);
// How many calls verified, and why the others did not.
std::string statuses_text(const StatusTally& tally, const FunctionSummary& summary);
std::string share(uint64_t part, uint64_t whole);

}  // namespace microflow
