#pragma once

#include <string_view>

#include "base/file.h"

namespace microflow {

// For libraries and programs that can only read files.
UniqueFd memory_file(const char* name, std::string_view contents = {});

}  // namespace microflow
