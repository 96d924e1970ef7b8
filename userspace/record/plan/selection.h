// Turns the names that the user gave into plans.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/progress.h"
#include "collect/object_cache.h"
#include "collect/probe_plan.h"

namespace microflow {

// One place to look for functions.
struct Scope {
  Objects objects;
  Objects program;                         // all that are loaded with them
  std::shared_ptr<const Process> process;  // null if they are not running
};

// `object` narrows it, unless it is empty.
Scope scope_of_process(const std::shared_ptr<const Process>& process, const std::string& object,
                       ObjectCache& cache);
Scope scope_of_program(const std::string& program, const std::string& object, ObjectCache& cache);
// One for each object that any process maps, executables first.
std::vector<Scope> scopes_of_system(const std::string& object, ObjectCache& cache);

std::vector<FunctionPlan> plan_functions(const std::vector<std::string>& names,
                                         const std::vector<Scope>& scopes, CaptureMode capture,
                                         ObjectCache& cache, Progress& progress);

}  // namespace microflow
