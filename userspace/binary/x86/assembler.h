// Generates x86-64 machine code. All code that we write ourselves is encoded here, by Zydis.
#pragma once

#include <optional>
#include <variant>

#include "base/address.h"
#include "base/bytes.h"
#include "binary/x86/memory_operands.h"

namespace microflow {

enum class Mnemonic : uint8_t {
  kAdd,
  kImul,
  kInt3,
  kJmp,
  kLea,
  kMov,
  kMovzx,
  kNop,
  kPop,
  kPopf,
  kPush,
  kRdtsc,
  kRet,
  kRol,
  kSyscall
};

// The low two or four bytes of a general register.
struct LowBytes {
  Register whole = kRax;
  uint8_t size = 4;
};

// [base + index * scale + offset]
struct MemoryAt {
  Register base = kRax;
  int32_t offset = 0;
  uint8_t size = 8;
  std::optional<Register> index;
  uint8_t scale = 1;
};

// The word at an address within 2 GB of the code.
struct WordAt {
  Address address;
};

class Assembler {
 public:
  // A number is an immediate.
  using Argument = std::variant<Register, LowBytes, MemoryAt, WordAt, int64_t>;

  static constexpr size_t kJumpSize = 5;
  static constexpr size_t kShortJumpSize = 2;

  // `start` is where the code will run. It matters only to jumps and to WordAt.
  explicit Assembler(Address start = Address()) : start_(start) {}

  Address start() const { return start_; }
  Address here() const { return start_ + code_.size(); }
  const Bytes& code() const { return code_; }

  // The destination comes first, as in Intel's syntax. These fail if there is no such instruction,
  // or if an address is out of reach.
  Assembler& emit(Mnemonic mnemonic, std::initializer_list<Argument> arguments = {});
  Assembler& jump(Address target);
  Assembler& call(Address target);
  Assembler& short_jump(Address target);
  // `condition` is the low four bits of a jcc's opcode.
  Assembler& short_jump_if(uint8_t condition, Address target);
  Assembler& short_jump_if_rcx_is_zero(Address target);
  // Stores a vector or mask register at [base + offset].
  Assembler& store_wide(Register base, int32_t offset, WideRegister source);

  // Adds code that is encoded already, that many times.
  Assembler& append(ByteView code, size_t count = 1);

 private:
  Address start_;
  Bytes code_;
};

}  // namespace microflow
