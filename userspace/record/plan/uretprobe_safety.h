// Decides where a uretprobe may stand in for probes on `ret`, which cost a single step each.
//
// A uretprobe replaces the return address. That is harmless only if nothing looks at it: not the
// function, which must be a plain leaf, and not a signal handler that interrupts it and then takes
// a backtrace, throws or switches stacks.
#pragma once

#include <vector>

#include "os/process.h"
#include "record/plan/probe_plan.h"

namespace microflow {

// Whether uretprobes are safe under seccomp. On some kernels they return through a system call, for
// which the target's filter could kill it.
bool uretprobes_pass_seccomp();

// Whether the process is now free of risky signal handlers and of a shadow stack. It can install a
// handler at any time, so ask repeatedly.
bool tolerates_uretprobes(const Process& process);

// For a program that has not run yet: whether it could install a handler at all.
bool may_catch_signals(const Objects& objects);

// Sets `uses_uretprobe` where the functions' own code and each other's probes allow it.
void choose_uretprobes(std::vector<FunctionPlan>& plans);

}  // namespace microflow
