// Finds from machine code alone which argument registers a function uses, and whether its callers
// use its result.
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

// The argument registers up to the last that the function reads before it calls anything.
RegisterMask sure_argument_registers(const std::function<ByteView(uint64_t)>& code_from,
                                     uint64_t entry);

// Whether the code after a call reads rax. It counts as read if the caller returns it untouched,
// unless `must_read` is set.
bool reads_result(const std::function<ByteView(uint64_t)>& code_from, uint64_t after_call,
                  bool must_read);

}  // namespace microflow
