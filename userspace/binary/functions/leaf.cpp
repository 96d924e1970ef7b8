#include "binary/functions/leaf.h"

#include <map>

namespace microflow {
namespace {

constexpr auto kSlot = static_cast<int64_t>(kWord);

// The distances of rsp and rbp below the return address. `frame` is set only while rbp is a frame
// pointer.
struct Depths {
  int64_t stack = 0;
  std::optional<int64_t> frame;

  bool operator==(const Depths&) const = default;
};

bool touches_return_address(const Instruction& instruction, const Depths& depths) {
  if (instruction.stack_use == StackUse::kCopy && depths.stack == 0) return true;
  if (!instruction.frame_operand) return false;
  const auto& [base, offset, size] = *instruction.frame_operand;
  const auto depth = base == kRsp ? depths.stack : depths.frame;
  return depth && offset < *depth + kSlot && offset + size > *depth;
}

// Returns the depths after `instruction`, or nullopt if rsp can no longer be tracked or has moved
// above the return address.
std::optional<Depths> after(const Instruction& instruction, Depths depths) {
  const StackUse use = instruction.stack_use;
  if (use == StackUse::kPush || use == StackUse::kPop) {
    depths.stack += use == StackUse::kPush ? kSlot : -kSlot;
  } else if (use == StackUse::kLeave && depths.frame) {
    depths.stack = *depths.frame - kSlot;
  } else if (instruction.stack_growth) {
    depths.stack += *instruction.stack_growth;
  } else {
    return std::nullopt;
  }
  if ((instruction.writes & mask_of(kRbp)) != 0) depths.frame.reset();
  if (use == StackUse::kSetFramePointer) depths.frame = depths.stack;
  return depths.stack >= 0 ? std::optional(depths) : std::nullopt;
}

}  // namespace

bool is_plain_leaf(const Object& object, uint64_t entry) {
  const auto range = object.range_holding(entry);
  std::map<uint64_t, Depths> seen;
  std::vector<std::pair<uint64_t, Depths>> pending = {{entry, {}}};
  while (!pending.empty()) {
    const auto [address, depths] = pending.back();
    pending.pop_back();
    if (const auto [known, is_new] = seen.emplace(address, depths); !is_new) {
      if (known->second != depths) return false;
      continue;
    }
    const auto instruction = decode(object.file().code_from(address), address);
    if (!range || !range->contains(address) || !instruction || instruction->is_call() ||
        instruction->flow == Flow::kIndirectJump || instruction->flow == Flow::kStop ||
        instruction->enters_kernel || touches_return_address(*instruction, depths)) {
      return false;
    }
    if (instruction->flow == Flow::kReturn) {
      if (depths.stack != 0) return false;
      continue;
    }
    const auto next = after(*instruction, depths);
    if (!next) return false;
    if (instruction->falls_through()) pending.emplace_back(instruction->next(), *next);
    if (instruction->has_target()) pending.emplace_back(instruction->target, *next);
  }
  return true;
}

}  // namespace microflow
