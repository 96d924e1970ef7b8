// Builds each function's FunctionSummary from a recording.
#pragma once

#include <string>
#include <vector>

#include "model/summary.h"
#include "recording/recording.h"

namespace microflow {

// Loads all functions of a recording, or the one called `name`.
std::vector<FunctionSummary> summarize(Recording& recording, const std::string& name = "");

// Its name without the types of its parameters. summarize() accepts it.
std::string short_name(const Function& function);

}  // namespace microflow
