#pragma once

#include <cstdint>

#include "binary/object.h"

namespace microflow {

// Whether a function would run the same with another return address on the stack: it calls
// nothing, jumps nowhere else, stays on its stack, and never looks at that address, as setjmp does.
bool is_plain_leaf(const Object& object, uint64_t entry);

}  // namespace microflow
