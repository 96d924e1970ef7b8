#include "replay/memory/pointer_reach.h"

#include <algorithm>
#include <bit>

#include "runner/protocol.h"

namespace microflow {
namespace {

// Smaller values are taken for integers. A program without PIE starts here.
constexpr uint64_t kLowestPointer = 4 << 20;
constexpr uint64_t kFarthestAbove = uint64_t{1} << 36;
constexpr uint64_t kFarthestBelow = kPageSize;

}  // namespace

void PointerReach::Origins::add(Origin origin) {
  if (origin.value.value() < kLowestPointer || origin.value.value() >= runner::kUserSpaceEnd)
    return;
  const auto place = std::ranges::find_if(list, [&](const Origin& each) {
    return each.value == Address() || (each.slot == origin.slot && each.value == origin.value);
  });
  if (place != list.end()) *place = origin;
}

void PointerReach::Origins::add(const Origins& others) {
  for (const Origin& each : others.list) add(each);
}

PointerReach::PointerReach(const std::array<uint64_t, kRegisterCount>& registers,
                           AddressRange own_stack, WordReader word_at_entry)
    : own_stack_(own_stack), word_at_entry_(std::move(word_at_entry)) {
  for (const Register reg : {kRdi, kRsi, kRdx, kRcx, kR8, kR9})
    registers_.at(reg).add(Origin{slot_of(reg), Address(registers.at(reg))});
}

PointerReach::Origins PointerReach::loaded_from(AddressRange range) const {
  Origins origins;
  if (range.size() > kLineSize) return origins;
  for (Address word = range.start; word + kWord <= range.end; word = word + kWord) {
    if (const auto stored = stored_.find(word.value() / kWord); stored != stored_.end()) {
      origins.add(stored->second);
    } else {
      origins.add(Origin{word, Address(word_at_entry_(word).value_or(0))});
    }
  }
  return origins;
}

void PointerReach::note_access(const MemoryOperand& operand, AddressRange range) {
  if (range.empty() || own_stack_.contains(range.start)) return;
  Origins origins;
  if (operand.base) origins.add(registers_.at(*operand.base));
  if (operand.index && operand.scale == 1) origins.add(registers_.at(*operand.index));
  const Origin nearest = std::ranges::min(origins.list, {}, [&](const Origin& each) {
    if (each.value == Address()) return UINT64_MAX;
    return each.value <= range.start ? range.start - each.value
                                     : kFarthestAbove + (each.value - range.start);
  });
  if (nearest.value == Address() || range.start + kFarthestBelow - nearest.value > kFarthestAbove)
    return;
  AddressRange& reach = reach_.try_emplace(nearest.slot, range).first->second;
  reach = {std::min(reach.start, range.start), std::max(reach.end, range.end)};
}

void PointerReach::apply(const TraceStep& step, bool is_in_allocator) {
  const TracedInstruction& traced = step.traced;
  const uint64_t followed = (uint64_t{1} << registers_.size()) - 1;
  Origins result;
  for (const Access& access : step.accesses) {
    if (is_in_allocator) break;
    note_access(traced.operands[access.operand], access.range);
    if (access.reads) result.add(loaded_from(access.range));
  }
  for (uint64_t rest = traced.sources & followed & ~uint64_t{traced.registers};
       rest != 0 && !is_in_allocator; rest &= rest - 1)
    result.add(registers_.at(std::countr_zero(rest)));
  for (const Access& access : step.accesses) {
    if (!access.writes || access.range.size() > kLineSize) continue;
    for (Address at = access.range.start; at < access.range.end; at = at + kWord)
      stored_[at.value() / kWord] = access.range.size() < kWord ? Origins() : result;
  }
  // A string instruction only advances its pointers, and an allocator restores what it has saved.
  constexpr RegisterMask kSavedByCallee =
      mask_of(kRbx) | mask_of(kRbp) | mask_of(kR12) | mask_of(kR13) | mask_of(kR14) | mask_of(kR15);
  const RegisterMask kept = mask_of(kRsp) | (traced.is_repeated ? traced.registers : 0) |
                            (is_in_allocator ? kSavedByCallee : 0);
  for (uint64_t rest = traced.destinations & followed & ~uint64_t{kept}; rest != 0;
       rest &= rest - 1)
    registers_.at(std::countr_zero(rest)) = result;
}

}  // namespace microflow
