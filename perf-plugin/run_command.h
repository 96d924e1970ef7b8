// Start-up code that is shared by the main program and the programs under libexec.
#pragma once

#include "options.h"

namespace microflow {

// Runs `command` and returns its exit status. If it throws, prints the error and returns 2.
int run_command(int (*command)(Arguments), int argc, char** argv);

// Replaces this process with the program `name` from this installation's libexec directory.
[[noreturn]] void run_from_libexec(const std::string& name, Arguments arguments);

}  // namespace microflow
