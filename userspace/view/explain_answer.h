// The summary sentences at the top of `explain`'s output, and the formatting that its tables share.
#pragma once

#include <string>
#include <vector>

#include "model/results/explain_result.h"

namespace microflow {

// A call counts as slow only if it takes at least this many times as long as a typical call.
inline constexpr double kLeastSlowRatio = 1.1;

// Says which calls were explained, and in which state of the machine.
std::string explained_calls_text(const ExplainResult& result);
std::vector<std::string> answer_sentences(const ExplainResult& result);

// "1,204", "12.5" or "0.04".
std::string format_mean(double value);
// "87%" or "-1.2%".
std::string format_gain(double gain);
// "85% ±2"
std::string format_measured_gain(const MeasuredGain& gain);
// "+12" or "-1,204".
std::string format_change(double cycles);
// "engine.cpp:38 (was 40)"
std::string shifted_place(const BuildShift::Line& line);
// Describes the root cause of a stall, as in "a cache miss on node->next at list.c:12, 2 iterations
// earlier".
std::string root_text(const ExplainResult& result, const RootedStall& stall);

// Returns the latencies of the explained calls in nanoseconds. `cycles` selects the modelled or the
// measured ones.
Distribution explained_latency(const ExplainResult& result, double ExplainedCall::*cycles);

}  // namespace microflow
