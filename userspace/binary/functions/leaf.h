// Detects leaf functions that do not depend on their return address.
#pragma once

#include <cstdint>

#include "binary/elf/object.h"

namespace microflow {

// Returns whether the function would behave the same with another return address on the stack, as
// under a uretprobe. That holds if it calls nothing, never jumps out of itself, does not switch
// stacks, and never reads its return address (as setjmp does).
bool is_plain_leaf(const Object& object, uint64_t entry);

}  // namespace microflow
