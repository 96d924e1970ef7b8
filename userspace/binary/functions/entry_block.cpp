#include "binary/entry_block.h"

#include "base/error.h"

namespace microflow {
namespace {

constexpr uint32_t kMaxUntimedInstructions = 12;

// Whether the clock may start after this instruction.
bool can_go_untimed(const Instruction& instruction, int64_t stack_growth) {
  const bool stores_in_own_frame =
      instruction.stack_store.value_or(-1) < stack_growth || !instruction.stack_store;
  return instruction.flow == Flow::kNext && !instruction.is_slow && instruction.stack_growth &&
         !instruction.stores_elsewhere && stores_in_own_frame;
}

}  // namespace

std::vector<EntryPoint> find_entry_points(const Object& object, uint64_t entry,
                                          const FunctionExits& exits) {
  std::vector<EntryPoint> points;
  EntryPoint point;
  RegisterMask inputs = 0;
  VectorMask vector_inputs = 0;
  for (uint64_t address = entry; point.instructions_before <= kMaxUntimedInstructions;) {
    const auto instruction = decode(object.file().code_from(address), address);
    if (!instruction || (address != entry && exits.branch_targets.contains(address))) break;
    const ProbeKind kind = instruction->probe_kind;
    // A jump table may hide a loop head in here, though hardly ahead of the prologue's pushes.
    const bool may_repeat = exits.has_indirect_jump && !points.empty() && kind != ProbeKind::kPush;
    point.instruction = *instruction;
    if (kind != ProbeKind::kUnprobeable && !may_repeat) points.push_back(point);
    if (is_emulated(kind) || !can_go_untimed(*instruction, point.stack_growth)) break;

    inputs |= instruction->reads & ~point.overwritten;
    point.overwritten |= instruction->writes & ~mask_of(kRsp);
    point.lost_inputs = inputs & point.overwritten;
    vector_inputs |= instruction->vector_reads & ~point.overwritten_vectors;
    point.overwritten_vectors |= instruction->vector_writes;
    point.lost_vector_inputs = vector_inputs & point.overwritten_vectors;
    point.stack_growth += instruction->stack_growth.value_or(0);
    ++point.instructions_before;
    address = instruction->next();
  }
  if (points.empty()) {
    fail("it starts with `{}`, which the kernel cannot probe safely",
         disassemble(object.file().code_from(entry), entry));
  }
  return points;
}

}  // namespace microflow
