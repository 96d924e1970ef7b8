// Makes machine code run at another address. All moving of code goes through here.
#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "binary/memory_operands.h"

namespace microflow {

// A whole function, moved by less than 2 GB. Fails, with the reason, if it cannot be.
Bytes move_function(ByteView code, uint64_t from, uint64_t to);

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

// `mov [base + offset], REGISTER`, for a vector or mask register.
Bytes encode_store(Register base, int32_t offset, WideRegister source);

}  // namespace microflow
