#pragma once

#include <string>
#include <vector>

#include "binary/build_match.h"

namespace microflow {

struct BuildCheck {
  uint64_t entry = 0;  // in the other build
  std::vector<std::string> warnings;
};

// Fails, with the reason, if the other build of the function at `recorded_entry` cannot run on
// memory that the recorded build laid out.
BuildCheck check_build(const BuildMatch& match, uint64_t recorded_entry);

}  // namespace microflow
