// Decodes an instruction with all of its operands, for code that models its semantics.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "model/registers.h"

namespace microflow {

struct Operand {
  enum class Kind : uint8_t { kOther, kGeneral, kVector, kMemory, kImmediate };

  Kind kind = Kind::kOther;
  uint16_t size = 0;   // in bytes
  uint8_t number = 0;  // of a register
  bool is_high_byte = false;
  bool reads = false;
  bool writes = false;
  // For an immediate, its value extended to 64 bits. For a memory operand, the displacement, or the
  // absolute address if it is RIP-relative.
  uint64_t value = 0;
  std::optional<Register> base;
  std::optional<Register> index;
  uint8_t scale = 1;
  bool is_thread_local = false;

  uint8_t width() const { return static_cast<uint8_t>(size * 8); }
  bool operator==(const Operand&) const = default;
};

struct Operation {
  enum class Repeat : uint8_t { kOnce, kAlways, kWhileEqual, kWhileUnequal };

  std::string_view mnemonic;      // as in Intel's manual; conditions as in "jnz" and "setnbe"
  std::vector<Operand> operands;  // explicit operands come before implicit ones
  uint8_t visible_count = 0;
  uint8_t size = 0;                  // of its operands, in bytes
  std::optional<uint8_t> condition;  // of jcc, setcc and cmovcc, as in the opcode
  Repeat repeat = Repeat::kOnce;
  bool is_string = false;
  // Set for a vector instruction with a VEX or EVEX encoding. Its mnemonic starts with 'v', and it
  // zeroes the upper part of its destination register.
  bool is_vex = false;
  // Set if it uses a mask, a broadcast, vector indexes, 32-bit addresses, GS, or an MMX or segment
  // register. The fields above do not fully describe such an instruction.
  bool is_unusual = false;
  // Bits of RFLAGS.
  uint32_t flags_read = 0;
  uint32_t flags_written = 0;
  uint32_t flags_undefined = 0;
};

std::optional<Operation> decode_operation(ByteView code, uint64_t address);

}  // namespace microflow
