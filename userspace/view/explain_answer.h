// The few sentences that an explanation leads with, and the words that its tables share.
#pragma once

#include <string>
#include <vector>

#include "recording/explain_result.h"

namespace microflow {

// Calls that take less than this times a typical one are not slow.
inline constexpr double kLeastSlowRatio = 1.1;

// Which calls, in which state.
std::string explained_calls_text(const ExplainResult& result);
std::vector<std::string> answer_sentences(const ExplainResult& result);

// "1,204", "12.5" or "0.04".
std::string format_mean(double value);
// "87%" or "-1.2%".
std::string format_gain(double gain);
// "85% ±2"
std::string format_measured_gain(const MeasuredGain& gain);
// "a cache miss on node->next at list.c:12, 2 iterations earlier"
std::string root_text(const ExplainResult& result, const RootedStall& stall);

// Of the explained calls, in nanoseconds.
Distribution explained_latency(const ExplainResult& result, double ExplainedCall::*cycles);

}  // namespace microflow
