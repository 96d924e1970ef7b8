// Tells the user when a resource limit (see ulimit) is why a command failed.
#pragma once

#include <string>

namespace microflow {

// Makes a write past the limit on a file's size fail, in place of killing this process.
void survive_file_size_limit();

// Names the limit that has probably caused the error with that message, or is empty.
std::string limit_hint(std::string_view message);

// Raises the limit on open files as far as it may go, and fails if that is under `needed`.
void need_descriptors(uint64_t needed);

}  // namespace microflow
