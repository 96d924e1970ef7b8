// Finds all the code that one -e names: a function with its inlined copies, or a region.
#pragma once

#include "binary/functions/function_search.h"

namespace microflow {

// Whether find_probe_targets() would find something, even if ambiguously.
bool has_probe_target(FunctionFinder& finder, const std::string& wanted);

// Inlined copies are left out for a glob, and if there would be more than `room` targets. Notes say
// which copies are missing.
std::vector<FoundFunction> find_probe_targets(FunctionFinder& finder, const std::string& wanted,
                                              size_t room);

}  // namespace microflow
