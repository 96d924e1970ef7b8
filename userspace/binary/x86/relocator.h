// Makes machine code run at another address. All moving of code goes through here.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "base/bytes.h"
#include "binary/x86/memory_operands.h"

namespace microflow {

// A whole function, moved by less than 2 GB. Fails, with the reason, if it cannot be. If other code
// is moved too, `new_address` says where a call or a jump out of the function must now go.
Bytes move_function(ByteView code, uint64_t from, uint64_t to,
                    const std::function<uint64_t(uint64_t)>& new_address = std::identity());

// One instruction that runs anywhere, provided that `base` holds `target`.
struct PortableInstruction {
  Bytes code;
  std::optional<Register> base;  // one that the original does not use
  uint64_t target = 0;
};

// For an instruction that does not branch.
PortableInstruction make_portable(ByteView code, uint64_t address);
// For an indirect jump or call: an instruction that loads its destination into rax.
PortableInstruction load_destination(ByteView code, uint64_t address);

}  // namespace microflow
