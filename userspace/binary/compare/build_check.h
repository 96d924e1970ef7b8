// Checks whether another build of a function can be replayed on the recorded calls.
#pragma once

#include <string>
#include <vector>

#include "binary/compare/build_match.h"

namespace microflow {

struct BuildCheck {
  uint64_t entry = 0;  // the function's address in the other build
  std::vector<std::string> warnings;
};

// Fails, with the reason, if the other build's version of the function at `recorded_entry` cannot
// run on memory that the recorded build laid out.
BuildCheck check_build(const BuildMatch& match, uint64_t recorded_entry);

}  // namespace microflow
