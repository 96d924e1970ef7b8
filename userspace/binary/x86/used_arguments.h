// Finds from machine code alone which argument registers a function uses.
#pragma once

#include <cstdint>
#include <functional>

#include "base/bytes.h"
#include "model/registers.h"

namespace microflow {

// Returns the argument registers whose values at `entry` the function or its callees may read.
// Where control flow cannot be followed, every register that still holds its argument counts as
// read.
RegisterMask used_argument_registers(const std::function<ByteView(uint64_t)>& code_from,
                                     uint64_t entry);

}  // namespace microflow
