// The text that `report` and `replay` both print.
#pragma once

#include <string>

#include "model/summary.h"

namespace microflow {

std::string explored_note(const FunctionSummary& summary);

std::string heading(const FunctionSummary& summary);
// Lists the possible reasons why no call was timed.
std::string no_calls_diagnosis(const FunctionSummary& summary);
// How many calls verified, and why the others did not.
std::string statuses_text(const StatusTally& tally, const FunctionSummary& summary);
// How much of production the replayable calls stand for. Empty if they stand for all of it.
std::string coverage_text(const std::optional<Coverage>& coverage);
std::string share(uint64_t part, uint64_t whole);

}  // namespace microflow
