// What the main program and those under libexec have in common.
#pragma once

#include "options.h"

namespace microflow {

// Returns the exit status. An error is printed, and gives 2.
int run_command(int (*command)(Arguments), int argc, char** argv);

// Becomes the program of that name that was installed with this one.
[[noreturn]] void run_from_libexec(const std::string& name, Arguments arguments);

}  // namespace microflow
