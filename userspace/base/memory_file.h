// Files that exist only in memory (see memfd_create(2)).
#pragma once

#include <string_view>

#include "base/file.h"

namespace microflow {

// Creates an in-memory file, for passing data to libraries and programs that can only read files.
UniqueFd memory_file(const char* name, std::string_view contents = {});

// Creates an in-memory file that can be executed, even where vm.memfd_noexec is 1. The descriptor
// is read-only.
UniqueFd executable_memory_file(const char* name, std::string_view contents);

}  // namespace microflow
