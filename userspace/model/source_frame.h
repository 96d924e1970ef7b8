// A position in source code.
#pragma once

#include <fmt/core.h>

#include <string>

#include "base/text.h"

namespace microflow {

// A place in the text of a function, which may have been inlined.
struct SourceFrame {
  std::string function;
  std::string file;  // empty without debug information
  int line = 0;

  // "file.c:12", or nothing.
  std::string position() const {
    return file.empty() ? "" : fmt::format("{}:{}", base_name(file), line);
  }
};

}  // namespace microflow
