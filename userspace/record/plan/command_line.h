// Which program a command line runs, where that is not simply its first word.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/launch.h"
#include "target/object_cache.h"

namespace microflow {

// Functions are looked for in the program that the command starts as. If that looks like a wrapper,
// such as a script or `env PROGRAM`, this says so and tells the user what to do.
std::optional<std::string> wrapper_warning(const std::vector<std::string>& command,
                                           const ElfFile& program);

// The ELF file in which the command would be held, found without starting it: a script's
// interpreter, the program that is given to a dynamic linker, or else the command itself.
std::string program_of(const std::vector<std::string>& command, ObjectCache& cache);

// If the command is a dynamic linker, as in `ld.so PROGRAM`, it has loaded nothing yet. This runs
// it on to the entry point of its program.
void run_past_dynamic_linker(LaunchedCommand& command,
                             const std::shared_ptr<const Process>& process, ObjectCache& cache);

}  // namespace microflow
