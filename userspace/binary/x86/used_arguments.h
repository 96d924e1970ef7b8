#pragma once

#include <cstdint>
#include <functional>

#include "base/bytes.h"
#include "base/registers.h"

namespace microflow {

// The argument registers whose values at `entry` a function or its callees may read. Where the code
// cannot be followed, that is all which have not been overwritten on the way.
RegisterMask used_argument_registers(const std::function<ByteView(uint64_t)>& code_from,
                                     uint64_t entry);

}  // namespace microflow
