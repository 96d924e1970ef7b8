// The output of `report --tails`, as text and as JSON.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/results/tail_findings.h"
#include "model/summary.h"

namespace microflow {

// How many of a function's slowest calls are shown in full.
inline constexpr size_t kTailsInFull = 5;

// Describes the --tail trigger, how many calls it caught, and how much of the time it was active.
// Returns an empty string if the recording was made without --tail.
std::string watch_text(const FunctionSummary& summary);

inline constexpr const char* kStallExplanation =
    "A stall is a slow call that sampling found, with no need of the probes. Its time is from its "
    "first sample to its last, and two such calls in a row can be taken for one.";

// "4.10 ms", or "≥4.10 ms" for a stall.
std::string event_latency_text(const SlowEvent& event);
// "blocked (futex, woken by worker)"
std::string event_cause_text(const SlowEvent& event);
// "inner (file.c:12) < outer"
std::string event_stack_text(const SlowEvent& event);

// The `most` largest findings, as a list.
std::string findings_text(const TailFindings& tail, size_t most);

// `missing_paths` gives the reason for each call that has no path. Findings are of all of a
// function's slow calls, so there are none if only one was asked for.
std::string tails_text(const std::vector<FunctionSummary>& functions,
                       const std::map<RowId, std::string>& missing_paths, bool with_findings);
std::string tails_json(const std::vector<FunctionSummary>& functions,
                       const std::map<RowId, std::string>& missing_paths, bool with_findings);

}  // namespace microflow
