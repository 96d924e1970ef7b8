#pragma once

#include <string>
#include <vector>

#include "recording/summary.h"

namespace microflow {

// The arguments, members and lengths whose sampled values differ clearly, in words.
std::vector<std::string> shifted_inputs(const std::vector<const FunctionSummary*>& a,
                                        const std::vector<const FunctionSummary*>& b);

}  // namespace microflow
