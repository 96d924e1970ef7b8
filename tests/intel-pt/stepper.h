#pragma once

#include <string>
#include <vector>

#include "binary/elf/object.h"

namespace microflow {

struct Step {
  Instruction instruction;
  uint64_t stack_pointer = 0;  // before it
};

// Runs a position-dependent program, and single-steps its first call of the function at `entry`,
// which must stay in the program's own code. The last step is the one after the return.
std::vector<Step> step_through(const std::vector<std::string>& command, const Object& program,
                               uint64_t entry);

}  // namespace microflow
