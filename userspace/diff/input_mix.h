// Detects whether two recordings of a function were called with different inputs.
#pragma once

#include <string>
#include <vector>

#include "model/summary.h"

namespace microflow {

// Describes the arguments, members and lengths whose sampled values differ clearly between A and B.
std::vector<std::string> shifted_inputs(const std::vector<const FunctionSummary*>& a,
                                        const std::vector<const FunctionSummary*>& b);

}  // namespace microflow
