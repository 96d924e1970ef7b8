#include "binary/functions/entry_block.h"

#include "base/error.h"
#include "binary/x86/probe_rules.h"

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

void EntryPoint::pass(int64_t growth) {
  inputs |= instruction.reads & ~overwritten;
  overwritten |= instruction.writes & ~mask_of(kRsp);
  lost_inputs = inputs & overwritten;
  vector_inputs |= instruction.vector_reads & ~overwritten_vectors;
  overwritten_vectors |= instruction.vector_writes;
  lost_vector_inputs = vector_inputs & overwritten_vectors;
  stack_growth += growth;
  ++instructions_before;
}

std::vector<EntryPoint> find_entry_points(const Object& object, uint64_t entry,
                                          const FunctionExits& exits) {
  std::vector<EntryPoint> points;
  EntryPoint point;
  for (uint64_t address = entry; point.instructions_before <= kMaxUntimedInstructions;) {
    const auto instruction = decode(object.file().code_from(address), address);
    if (!instruction || (address != entry && exits.branch_targets.contains(address))) break;
    const ProbeKind kind = instruction->probe_kind;
    // An indirect jump could target this instruction and so run it more than once per call. That is
    // very unlikely for the pushes of the prologue.
    const bool may_repeat = exits.has_indirect_jump && !points.empty() && kind != ProbeKind::kPush;
    point.instruction = *instruction;
    if (kind != ProbeKind::kUnprobeable && !may_repeat) points.push_back(point);
    if (is_emulated(kind) || !can_go_untimed(*instruction, point.stack_growth)) break;
    point.pass(instruction->stack_growth.value_or(0));
    address = instruction->next();
  }
  if (points.empty()) {
    fail(
        "it starts with `{}`, which the kernel cannot probe safely{}",
        disassemble(object.file().code_from(entry), entry),
        point.instruction.is_call() && host_offers_shadow_stacks()
            ? ": on this host a process may have a shadow stack, and a probed call can then kill it"
            : "");
  }
  return points;
}

}  // namespace microflow
