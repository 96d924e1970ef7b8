// Checks a plan, which was made from a file, against the code in the processes that it is for.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "record/plan/probe_plan.h"
#include "target/process_code.h"

namespace microflow {

using ProcessCodes = std::vector<std::shared_ptr<const ProcessCode>>;

// Fails if the probes would harm one of the processes, or could fire in none that has the object.
// Otherwise returns notes on whatever they will miss.
std::vector<std::string> check_code_in_memory(const FunctionPlan& plan,
                                              const ProcessCodes& processes);

}  // namespace microflow
