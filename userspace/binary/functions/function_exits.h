// Where a call to a function can end.
//
// A uretprobe replaces the return address, which aborts the target when an exception unwinds
// through it. So we probe the `ret` instructions themselves: those of the function, of its cold
// parts, and of everything it reaches by direct jumps. Whatever cannot be followed (an indirect
// tail jump, the PLT, code that does not decode cleanly) sets `leaves_unseen`, and the recorder
// then probes the callers' return addresses as it learns them.
//
// A breakpoint inside an instruction or in data would corrupt the target. Code is therefore
// trusted only if it fills its range exactly and every direct branch lands on a boundary.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "binary/object.h"

namespace microflow {

struct FunctionExits {
  std::vector<Instruction> returns;
  // Jumps to the first instruction, which are loops and not calls.
  std::vector<Instruction> jumps_to_entry;
  std::set<uint64_t> branch_targets;
  bool has_indirect_jump = false;
  bool leaves_unseen = false;
};

FunctionExits find_exits(const Object& object, uint64_t entry);

bool is_linkage_stub(const Object& object, uint64_t address);

// The instruction at `address`, provided that it directly follows a call.
std::optional<Instruction> instruction_after_call(const Object& object, uint64_t address);

}  // namespace microflow
