// Decides where a uretprobe may stand in for probes on `ret`, which cost a single step each.
//
// A uretprobe replaces the return address. That is harmless only if nothing looks at it: not the
// function, which must be a plain leaf, and not a signal handler that interrupts it and then takes
// a backtrace, throws or switches stacks.
#pragma once

#include <vector>

#include "collect/probe_plan.h"
#include "collect/process.h"

namespace microflow {

// Some kernels return through a system call that the target's seccomp filter would kill it for.
bool uretprobes_pass_seccomp();

// As the process is now. It can install a handler at any time, so keep asking.
bool tolerates_hooks(const Process& process);

// For a program that has not run yet: whether it could install a handler at all.
bool may_catch_signals(const Objects& objects);

// Sets `is_hooked` where the functions' own code and each other's probes allow it.
void choose_hooks(std::vector<FunctionPlan>& plans);

}  // namespace microflow
