// Describes how an instruction computes the addresses that it reads and writes, including those of
// implicit operands.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "model/registers.h"

namespace microflow {

// A vector or mask register.
struct WideRegister {
  uint8_t number = 0;
  uint8_t size = 0;  // 16, 32 or 64; less for a mask register

  bool is_mask() const { return size < 16; }
};

struct MemoryOperand {
  enum class Kind : uint8_t {
    kPlain,
    kRepeated,   // has a `rep` prefix, and covers the range over which `base` moves
    kTable,      // xlat: only the low byte of `index` is used
    kBitString,  // bt and similar: `bit_number` adds a bit offset to the address
    kGathered,   // each element has its own index, in `indexes`
  };

  Kind kind = Kind::kPlain;
  std::optional<Register> base;
  std::optional<Register> index;
  std::optional<Register> bit_number;
  uint8_t scale = 1;
  uint64_t displacement = 0;  // the whole address, if it was relative to rip
  bool is_thread_local = false;
  bool is_32_bit = false;
  bool reads = false;
  bool writes = false;
  uint32_t size = 0;  // of one element, if it is masked or gathered

  // If present, only the elements that the mask selects are accessed. A mask register selects them
  // by its bits, and a vector register by the sign bits of its elements.
  std::optional<WideRegister> mask;
  uint8_t element_count = 1;
  WideRegister indexes;
  uint8_t index_size = 0;
};

std::vector<MemoryOperand> memory_operands(ByteView code, uint64_t address);

}  // namespace microflow
