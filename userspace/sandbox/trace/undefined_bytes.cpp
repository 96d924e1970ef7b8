#include "sandbox/trace/undefined_bytes.h"

#include <bit>

namespace microflow {

UndefinedBytes::UndefinedBytes(AddressRange own_stack, Address entry_stack_pointer)
    : own_stack_(own_stack), stack_pointer_(entry_stack_pointer) {
  set({own_stack.start, entry_stack_pointer}, true);
}

void UndefinedBytes::set(AddressRange range, bool is_undefined) {
  // No larger range can lie within a call's pages.
  constexpr uint64_t kLargestRange = 16 << 20;
  range.end = range.start + std::min(range.size(), kLargestRange);
  for (Address page = range.start.page(); page < range.end; page = page + kPageSize) {
    if (!is_undefined && !pages_.contains(page)) continue;
    std::bitset<kPageSize>& bytes = pages_[page];
    const AddressRange part = range.intersect(page_range(page));
    for (Address byte = part.start; byte < part.end; byte = byte + 1)
      bytes[byte.page_offset()] = is_undefined;
  }
}

bool UndefinedBytes::contains(Address byte) const {
  const auto page = pages_.find(byte.page());
  return page != pages_.end() && page->second[byte.page_offset()];
}

uint64_t UndefinedBytes::mask_in(AddressRange range) const {
  uint64_t mask = 0;
  for (uint64_t byte = 0; byte < std::min<uint64_t>(range.size(), 64); ++byte)
    mask |= contains(range.start + byte) ? uint64_t{1} << byte : 0;
  return mask;
}

void UndefinedBytes::apply(const TraceStep& step) {
  const TracedInstruction& traced = step.traced;
  const std::span<const Access> accesses = step.accesses;
  const uint64_t source = traced.sources & ~uint64_t{traced.registers};
  const bool is_copy = traced.is_plain_copy;
  uint64_t copied = 0;
  if (is_copy && accesses.size() == 1 && accesses[0].reads) {
    copied = mask_in(accesses[0].range);
  } else if (is_copy && accesses.size() <= 1 && std::has_single_bit(source)) {
    copied = registers_.at(std::countr_zero(source));
  }
  for (uint64_t rest = traced.destinations; rest != 0; rest &= rest - 1)
    registers_.at(std::countr_zero(rest)) = copied;

  for (const Access& access : accesses) {
    if (!access.writes) continue;
    set(access.range, false);
    // For a string move, the first access is the write and the second is the read.
    const bool moves_string = is_copy && accesses.size() == 2;
    for (uint64_t byte = 0; (copied != 0 || moves_string) && byte < access.range.size(); ++byte) {
      if (moves_string ? contains(accesses[1].range.start + byte)
                       : byte < 64 && (copied >> byte & 1) != 0)
        set({access.range.start + byte, access.range.start + byte + 1}, true);
    }
  }

  // A new frame holds whatever earlier frames left there.
  if (traced.notable_registers == mask_of(kRsp)) {
    const Address moved_to(step.values->words[0]);
    if (own_stack_.contains(moved_to) && own_stack_.contains(stack_pointer_))
      set({moved_to, stack_pointer_}, true);
    stack_pointer_ = moved_to;
  } else if ((traced.instruction.writes & mask_of(kRsp)) != 0 && !accesses.empty()) {
    const bool pushes =
        traced.instruction.is_call() || traced.instruction.stack_use == StackUse::kPush;
    stack_pointer_ = pushes ? stack_pointer_ - kWord : stack_pointer_ + kWord;
  }
}

}  // namespace microflow
