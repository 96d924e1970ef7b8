// The text that `report` and `replay` both print.
#pragma once

#include <string>

#include "model/summary.h"

namespace microflow {

std::string explored_note(const FunctionSummary& summary);

// The function's name, then `lead`, then where and when it was recorded.
std::string heading(const FunctionSummary& summary, const std::string& lead = "");
// Such as "The median call takes 2 µs, and the p99 is 9 µs."
std::string latency_sentence(const Distribution& latency);
// Lists the possible reasons why no call was timed.
std::string no_calls_diagnosis(const FunctionSummary& summary);
// How many calls verified, and why the others did not.
std::string statuses_text(const StatusTally& tally, const FunctionSummary& summary);
// Empty unless a replay may do other work than production did.
std::string written_memory_text(const FunctionSummary& summary);
// How much of production the replayable calls stand for. Empty if they stand for all of it.
std::string coverage_text(const std::optional<Coverage>& coverage);
std::string share(uint64_t part, uint64_t whole);

}  // namespace microflow
