// Maps an instruction back to the source: its line, the inlined calls that lead to it, and the
// variable that it reads or writes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "binary/dwarf/debug_info.h"
#include "binary/x86/memory_operands.h"
#include "model/source_frame.h"

namespace microflow {

// All addresses are those in the object's file, before loading.
class CodeOrigins {
 public:
  explicit CodeOrigins(const Object& object) : object_(object), debug_info_(object) {}

  // Returns the function that contains `address`, followed by each function inlined there. The last
  // frame has the instruction's own line, and each other frame has the line of its inlined call.
  // The result is never empty.
  std::vector<SourceFrame> frames_at(uint64_t address);
  // The file and line of an inlined call.
  static SourceFrame place_of_call(const Die& inlined);
  // "find+0x1c", or "libc.so.6+0x9a2f0" without a symbol.
  std::string label_at(uint64_t address);

  // Names the data that `operand` accesses, as in "node->next", "keys[]" or "*out". Returns an
  // empty string unless DWARF places a pointer or reference in the operand's base register.
  std::string variable_behind(uint64_t address, const MemoryOperand& operand);
  // Returns the name of the global variable that covers `address`, or an empty string.
  std::string global_at(uint64_t address);

  // The type that each register points to, where DWARF has a pointer or a reference in it. Those of
  // inner scopes come last.
  std::vector<std::pair<Register, Die>> pointers_at(uint64_t address);
  // The start and the type of the global variable that covers `address`.
  std::optional<std::pair<uint64_t, Die>> global_object_at(uint64_t address);
  DebugInfo& debug_info() { return debug_info_; }

 private:
  struct EnclosingFunction {
    uint64_t start = 0;
    std::string symbol;
    std::string name;
  };

  std::optional<EnclosingFunction> linkage_entry_at(uint64_t address);
  EnclosingFunction enclosing_function(uint64_t address);
  const LinkSymbol* global_holding(uint64_t address);
  // The function and the blocks within it that cover the address, outermost first.
  std::vector<Die> scopes_at(uint64_t address);

  const Object& object_;
  DebugInfo debug_info_;
  std::optional<std::vector<LinkSymbol>> globals_;
  std::map<uint64_t, Die> global_types_;  // by address
  std::optional<std::vector<Relocation>> relocations_;
};

}  // namespace microflow
