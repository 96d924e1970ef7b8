// What the source says of one instruction: its line, the inlined calls that lead to it, and the
// variable that it reads or writes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/source_frame.h"
#include "binary/debug_info.h"
#include "binary/memory_operands.h"

namespace microflow {

// Addresses are the object's own.
class CodeOrigins {
 public:
  explicit CodeOrigins(const Object& object) : object_(object), debug_info_(object) {}

  // The function that holds it, then each one inlined there. The last has the instruction's own
  // line, and the others the line of the call. Never empty.
  std::vector<SourceFrame> frames_at(uint64_t address);
  // "find+0x1c", or "libc.so.6+0x9a2f0" without a symbol.
  std::string label_at(uint64_t address);

  // "node->next", "keys[]" or "*out", if a variable is in the operand's base register there.
  std::string variable_behind(uint64_t address, const MemoryOperand& operand);
  // The global variable that covers it, if any.
  std::string global_at(uint64_t address);

 private:
  struct Holder {
    uint64_t start = 0;
    std::string symbol;
    std::string name;
  };

  std::optional<Holder> linkage_entry_at(uint64_t address);
  Holder holder_of(uint64_t address);
  // The function and the blocks within it that cover the address, outermost first.
  std::vector<Die> scopes_at(uint64_t address);

  const Object& object_;
  DebugInfo debug_info_;
  std::optional<std::vector<LinkSymbol>> globals_;
  std::optional<std::vector<Relocation>> relocations_;
};

}  // namespace microflow
