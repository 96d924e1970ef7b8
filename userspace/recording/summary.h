// Builds each function's FunctionSummary from a recording.
#pragma once

#include <string>
#include <vector>

#include "model/summary.h"
#include "recording/recording.h"

namespace microflow {

// Loads all functions of a recording, or the one called `name`.
std::vector<FunctionSummary> summarize(Recording& recording, const std::string& name = "");

// Likewise, but with only one run's functions in memory at a time. If the recording has no function
// called `name`, this visits nothing and does not fail.
void summarize_each_run(Recording& recording, const std::string& name,
                        const std::function<void(std::vector<FunctionSummary>&)>& visit);

// The functions that `name` means, or all if it is empty. Fails if there are none.
std::vector<Function> functions_called(Recording& recording, const std::string& name);
bool is_called(const Function& function, const std::string& name);

// How far each of its latencies may be off, once the floor has been taken off.
double uncertainty_ns_of(const CpuHistogram& histogram);

// Its name without the types of its parameters. summarize() accepts it.
std::string short_name(const Function& function);

}  // namespace microflow
