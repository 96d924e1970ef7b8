#include "replay/scenarios/code_kinds.h"

#include <algorithm>
#include <utility>

namespace microflow {
namespace {

constexpr uint8_t kAfterLoad = 1;
constexpr uint8_t kAfterBranch = 2;
constexpr uint8_t kInNewLine = 4;

bool loads_data(const TracedInstruction& traced) {
  return std::ranges::any_of(traced.operands, [](const MemoryOperand& operand) {
    return operand.reads && operand.base != kRsp;
  });
}

}  // namespace

void CodeKinds::add(const Trace& trace) {
  const auto add_after = [&](const TracedInstruction& previous, const Instruction& next) {
    const Instruction& before = previous.instruction;
    const bool is_new_line = (next.next() - 1) / kLineSize != (before.next() - 1) / kLineSize;
    kinds_[next.address] |= (loads_data(previous) ? kAfterLoad : 0) |
                            (before.flow != Flow::kNext ? kAfterBranch : 0) |
                            (is_new_line ? kInNewLine : 0);
  };
  const Block* previous = nullptr;
  for (const Block* block : trace.blocks) {
    if (previous == nullptr)
      kinds_[block->front().instruction.address] |= kAfterBranch | kInNewLine;
    if (previous != nullptr && previous != block)
      add_after(previous->back(), block->front().instruction);
    if (std::exchange(previous, block) == block ||
        !seen_blocks_.insert(block->front().instruction.address).second)
      continue;
    for (size_t index = 1; index < block->size(); ++index)
      add_after((*block)[index - 1], (*block)[index].instruction);
  }
}

uint8_t CodeKinds::kind_of(Address instruction) const {
  const auto found = kinds_.find(instruction.value());
  return found == kinds_.end() ? kNeverRun : found->second;
}

}  // namespace microflow
