// What one call did: each instruction, in blocks, and each access to memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/address.h"
#include "binary/instruction.h"
#include "binary/memory_operands.h"

namespace microflow {

struct TracedInstruction {
  Instruction instruction;
  Bytes bytes;
  std::vector<MemoryOperand> operands;
  // What has to be logged for its addresses to be known, in this order.
  RegisterMask registers = 0;
  std::vector<WideRegister> wide_registers;  // an operand's mask, then its indexes
  bool is_repeated = false;                  // rsi and rdi are logged again after it

  TracedInstruction(ByteView code, uint64_t address);
  size_t words_logged() const;
  // What TraceDetail::kValues logs before it: what it touches, and what a library call passes.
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
  kAccesses,
  kValues,  // a log of values_logged(), which CallTracer does not read
  kBlocks,
  kCount,  // only the number of instructions, which always fits
};

// Its blocks belong to the tracer. A branch was taken if the next block does not follow on.
struct Trace {
  std::vector<const Block*> blocks;
  std::vector<Access> accesses;
  uint64_t instruction_count = 0;
  bool is_whole = true;  // or else the call went on beyond the limit

  std::vector<uint64_t> instruction_addresses() const;
  // From the words_logged() of the instruction that is the call's `step`.
  void add_accesses(const TracedInstruction& traced, uint32_t step,
                    std::span<const uint64_t> logged, uint64_t tls_base);
};

}  // namespace microflow
