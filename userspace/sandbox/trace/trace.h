// What one call did: each instruction, in blocks, and each access to memory.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/address.h"
#include "binary/x86/instruction.h"
#include "binary/x86/memory_operands.h"

namespace microflow {

struct TracedInstruction {
  Instruction instruction;
  Bytes bytes;
  std::vector<MemoryOperand> operands;
  // The registers to log before the instruction, so that its addresses can be worked out. The
  // general registers are logged first, and then the wide ones.
  RegisterMask registers = 0;
  std::vector<WideRegister> wide_registers;  // an operand's mask, then its indexes
  bool is_repeated = false;                  // rsi and rdi are logged again after it
  // What TraceDetail::kEffects logs too: rsp after an instruction that sets it, the first three
  // arguments before a call or a jump, and rax before a return.
  RegisterMask notable_registers = 0;
  // The registers that it computes from and that it sets. The low bits are a RegisterMask; then
  // come the 32 vector registers, the flags, and one bit for all mask registers.
  uint64_t sources = 0;
  uint64_t destinations = 0;
  bool is_plain_copy = false;  // each byte goes to the same place in its destination

  TracedInstruction(ByteView code, uint64_t address);
  size_t words_logged() const;
  // The registers that TraceDetail::kValues logs before the instruction: those that it uses, and
  // for a call or a jump, the first arguments.
  RegisterMask values_logged() const;
};

// Instructions that run one after another. Only the last may branch.
using Block = std::vector<TracedInstruction>;

struct Access {
  uint32_t step = 0;  // which of the call's instructions made it, counting from 0
  uint8_t operand = 0;
  bool reads = false;
  bool writes = false;
  AddressRange range;

  bool operator==(const Access&) const = default;
};

// Less detail takes less room, so that more of a long call fits.
enum class TraceDetail : uint8_t {
  kEffects,  // the accesses, and each instruction's notable_registers
  kAccesses,
  kValues,  // a log of values_logged(), which CallTracer does not read
  kBlocks,
  kCount,  // only the number of instructions, which always fits
};

constexpr bool logs_accesses(TraceDetail detail) { return detail <= TraceDetail::kAccesses; }

// The values of an instruction's notable_registers, in the order of their encoding.
struct RegisterValues {
  uint32_t step = 0;
  std::array<uint64_t, 3> words{};
};

// One execution of an instruction.
struct TraceStep {
  uint32_t number = 0;
  const TracedInstruction& traced;
  std::span<const Access> accesses;
  const RegisterValues* values = nullptr;
};

// The trace of one call. The tracer owns the blocks. A branch was taken if the next block does not
// start right after it.
struct Trace {
  std::vector<const Block*> blocks;
  std::vector<Access> accesses;
  std::vector<RegisterValues> values;
  uint64_t instruction_count = 0;
  bool is_whole = true;  // false if the call went on beyond the trace's limit

  // Empties the trace, but keeps the vectors' capacity for the next call.
  void clear();
  std::vector<uint64_t> instruction_addresses() const;
  // Works out the accesses of the call's instruction number `step` from the words logged for it.
  void add_accesses(const TracedInstruction& traced, uint32_t step,
                    std::span<const uint64_t> logged, uint64_t tls_base);

  template <typename Visit>
  void for_each_step(Visit visit) const {
    auto access = accesses.begin();
    auto value = values.begin();
    uint32_t number = 0;
    for (const Block* block : blocks) {
      for (const TracedInstruction& traced : *block) {
        const auto first = access;
        while (access != accesses.end() && access->step == number) ++access;
        const bool has_values = value != values.end() && value->step == number;
        visit(TraceStep{number++, traced, {first, access}, has_values ? &*value++ : nullptr});
      }
    }
  }
};

}  // namespace microflow
