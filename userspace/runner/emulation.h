// Emulates the few system calls that a recorded call may make. None has any effect outside the
// runner.
#pragma once

#include <sys/ucontext.h>

namespace microflow::runner {

// If system call `number` can be emulated, puts its result in `registers` and returns true.
bool emulate_system_call(int number, gregset_t& registers);

// Unmaps what the last call mapped.
void release_emulated_memory();

}  // namespace microflow::runner
