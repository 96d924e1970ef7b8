// Finds the instructions that can become a jump to a stub.
//
// A jump has five bytes, and no thread may ever see half of one. So only an instruction's first
// byte is changed, to the jump's opcode. The four bytes after it stay as they are, and so decide
// where the jump lands; a second jump is put there, which leads to the stub. Code that enters at a
// following instruction finds it intact. The exception is a `ret` before padding, which nothing
// runs, and which can therefore be given any distance beforehand.
#pragma once

#include <optional>
#include <vector>

#include "binary/functions/function_exits.h"
#include "record/plan/probe_plan.h"

namespace microflow {

// The distances that a jump at this instruction may have. There are several because a debugger or a
// uprobe may put a breakpoint on one of the following instructions. The list is empty if the
// distance can be chosen, and there is none if the instruction cannot be moved to a stub.
std::optional<std::vector<int32_t>> jump_distances(const Object& object,
                                                   const Instruction& instruction);

// Only a few cheap instructions lie between the choices for one probe.
Choices entry_choices(const FunctionPlan& plan, const FunctionExits& exits);
Choices exit_choices(const Object& object, const PlannedProbe& exit, const FunctionExits& exits);
// For the place that a call returns to.
Choices return_site_choices(const Object& object, uint64_t address, uint16_t function);

}  // namespace microflow
