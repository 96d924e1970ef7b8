// Finds the instructions at which a call to a function can end.
//
// A uretprobe replaces the return address, which aborts the target when an exception unwinds
// through it. So we probe the `ret` instructions themselves: those of the function, of its cold
// parts, and of everything it reaches by direct jumps. Whatever cannot be followed (an indirect
// tail jump, the PLT, code that does not decode cleanly) sets `leaves_unseen`, and the recorder
// then probes the callers' return addresses as it learns them.
//
// A breakpoint inside an instruction or in data would corrupt the target. Code is therefore trusted
// only if its instructions fill its range exactly and every direct branch lands on the start of
// one.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "binary/elf/object.h"

namespace microflow {

struct FunctionExits {
  std::vector<Instruction> returns;
  // The returns of functions in the same object that this one tail-calls through the PLT. Calls end
  // there unless another object interposes the symbol, so `leaves_unseen` is set as well.
  std::vector<Instruction> likely_returns;
  // Jumps back to the first instruction. They are loop iterations, and must not count as calls.
  std::vector<Instruction> jumps_to_entry;
  std::set<uint64_t> branch_targets;
  bool has_indirect_jump = false;
  bool leaves_unseen = false;
};

FunctionExits find_exits(const Object& object, uint64_t entry);

// Returns nothing unless the code can be trusted, as described above.
std::optional<std::vector<Instruction>> decode_trusted(const Object& object, CodeRange range);

bool is_linkage_stub(const Object& object, uint64_t address);

// True for the standard functions that abort or throw, and for code that has no way to return.
bool is_known_not_to_return(const Object& object, uint64_t function);

// Returns the instruction at `address`, provided that it directly follows a call.
std::optional<Instruction> instruction_after_call(const Object& object, uint64_t address);

}  // namespace microflow
