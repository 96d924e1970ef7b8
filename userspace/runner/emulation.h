// The few system calls that a recorded call may make. None is seen outside the runner.
#pragma once

#include <sys/ucontext.h>

namespace microflow::runner {

// If the call is one of them, puts its result in `registers` and returns true.
bool emulate_system_call(int number, gregset_t& registers);

// Unmaps what the last call mapped.
void release_emulated_memory();

}  // namespace microflow::runner
