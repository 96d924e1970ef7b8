// Turns the names that the user gave into plans.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/progress.h"
#include "record/plan/code_check.h"
#include "record/plan/options.h"
#include "record/plan/probe_plan.h"
#include "target/object_cache.h"

namespace microflow {

// One place to look for functions.
struct Scope {
  Objects objects;
  Objects program;                         // every object that is loaded in the same program
  std::shared_ptr<const Process> process;  // null if they are not running
  ProcessCodes probed;                     // every running process that would get the probes
  // For each object's path, how many descendants have its code mapped but would get no probes.
  std::map<std::string, size_t> unfollowed_users;
};

// If `object` is not empty, only that object is searched.
Scope scope_of_process(const std::shared_ptr<const Process>& process, const std::string& object,
                       ObjectCache& cache);
Scope scope_of_program(const std::string& program, const std::string& object, ObjectCache& cache);
// Where `record` looks. `process` is that of -p, or the command if it has been started. With -a
// there is a scope for each object that any process maps, executables first.
std::vector<Scope> scopes_to_record(const RecordOptions& options,
                                    const std::shared_ptr<const Process>& process,
                                    ObjectCache& cache, Progress& progress);

std::vector<FunctionPlan> plan_functions(const RecordOptions& options,
                                         const std::vector<Scope>& scopes, ObjectCache& cache,
                                         Progress& progress);

}  // namespace microflow
