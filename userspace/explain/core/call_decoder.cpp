#include "explain/core/call_decoder.h"

#include <algorithm>
#include <unordered_map>

#include "explain/core/instruction_cost.h"
#include "explain/core/operation_families.h"

namespace microflow {

CallDecoder::CallDecoder(CoreParameters core)
    : core_(std::move(core)),
      model_(std::make_unique<SchedulingModel>(core_.cpu)),
      families_(std::make_unique<OperationFamilies>(core_, *model_)) {}

CallDecoder::~CallDecoder() = default;

DecodedInstruction CallDecoder::decode(const TracedInstruction& traced) {
  const auto [known, is_new] = costs_.try_emplace(traced.bytes);
  if (is_new) families_->adjust(traced, known->second = cost_on(core_, *model_, traced));
  return {traced.instruction, traced.bytes, known->second, traced.instruction.address};
}

DecodedCall CallDecoder::decode(const Trace& trace, StepIndex most_steps) {
  DecodedCall call{.port_names = families_->port_names(),
                   .is_whole = trace.is_whole && trace.instruction_count <= most_steps};
  call.steps.reserve(std::min<uint64_t>(trace.instruction_count, most_steps));
  // Blocks overlap where a branch leads into the middle of one.
  std::unordered_map<uint64_t, InstructionIndex> by_address;
  std::unordered_map<const Block*, std::vector<InstructionIndex>> by_block;
  for (const Block* block : trace.blocks) {
    std::vector<InstructionIndex>& indexes = by_block[block];
    for (size_t place = indexes.size(); place < block->size(); ++place) {
      const TracedInstruction& traced = (*block)[place];
      const auto [known, is_new] =
          by_address.try_emplace(traced.instruction.address, call.instructions.size());
      if (is_new) call.instructions.push_back(decode(traced));
      if (is_new && place > 0)
        fuse_if_possible(core_, call.instructions[indexes.back()], call.instructions.back());
      indexes.push_back(known->second);
    }
    const size_t count = std::min<size_t>(indexes.size(), most_steps - call.steps.size());
    call.steps.insert(call.steps.end(), indexes.begin(), indexes.begin() + count);
    if (call.steps.size() == most_steps) break;
  }
  call.accesses.assign(
      trace.accesses.begin(),
      std::ranges::lower_bound(trace.accesses, call.steps.size(), {}, &Access::step));
  return call;
}

}  // namespace microflow
