#include "sandbox/trace/own_stack.h"

#include <algorithm>

#include "model/argument_places.h"

namespace microflow {

AddressRange own_stack(const Trace& trace, const Function& function, Address entry_stack_pointer) {
  const uint64_t arguments = function.signature ? stack_arguments_end(*function.signature) : 0;
  AddressRange stack{entry_stack_pointer, entry_stack_pointer + std::max(kWord, arguments)};
  // The registers whose values were computed from this stack's rsp. If rsp is loaded from any
  // other, and leaves the frames known so far, the call has switched stacks.
  RegisterMask derived = mask_of(kRsp);
  trace.for_each_step([&](const TraceStep& step) {
    const Instruction& instruction = step.traced.instruction;
    for (const Access& access : step.accesses) {
      const MemoryOperand& operand = step.traced.operands[access.operand];
      const RegisterMask base = operand.base && !operand.index ? mask_of(*operand.base) : 0;
      const bool is_in_frame = (base & derived & (mask_of(kRsp) | mask_of(kRbp))) != 0;
      if (!is_in_frame || !access.writes) continue;
      // A push or a call moves rsp down to what it writes.
      if ((instruction.writes & mask_of(kRsp)) != 0)
        stack.start = std::min(stack.start, access.range.start);
      // Without types, the stack arguments are known only by the function's writing to them.
      if (!function.signature && !function.region &&
          access.range.end - entry_stack_pointer <= kPageSize)
        stack.end = std::max(stack.end, access.range.end);
    }
    const RegisterMask inputs = instruction.reads & ~step.traced.registers;
    const bool is_derived = (inputs & derived) != 0 && instruction.stack_use != StackUse::kLeave;
    if (step.traced.notable_registers == mask_of(kRsp)) {
      const Address moved_to(step.values->words[0]);
      if (is_derived) stack.start = std::min(stack.start, moved_to);
      derived = stack.contains(moved_to) ? derived | mask_of(kRsp) : derived & ~mask_of(kRsp);
    }
    const RegisterMask written = instruction.writes & ~mask_of(kRsp);
    derived = is_derived ? derived | written : derived & ~written;
  });
  if (function.region) {
    // The host's frame outlives a pass. So does the red zone, unless the pass makes a call.
    stack.end = entry_stack_pointer;
    if (stack.empty()) return stack;
  }
  stack.start = stack.start - std::min(stack.start.value(), kRedZoneSize);
  return stack;
}

}  // namespace microflow
