// Walks up a copy of a thread's stack by the unwind tables, so that code needs no frame pointers.
#pragma once

#include <optional>

#include "base/address.h"
#include "binary/elf/unwind_table.h"

namespace microflow {

class StackWalk {
 public:
  // `stack` is a copy of the memory at `stack_address`.
  StackWalk(ByteView stack, Address stack_address, uint64_t rsp, uint64_t rbp)
      : stack_(stack), stack_address_(stack_address), rsp_(rsp), rbp_(rbp) {}

  // Leaves the frame that has this rule, and returns the address that it returns to. Nothing if
  // there is no caller, or the copy does not reach it.
  std::optional<Address> leave(const FrameRule& rule) {
    if (!rule.has_caller || (rule.is_from_rbp && !rbp_)) return std::nullopt;
    const uint64_t below =
        std::exchange(rsp_, (rule.is_from_rbp ? rbp_.value() : rsp_) + rule.caller_stack_offset);
    // In an epilogue, rbp may have been popped already.
    if (rule.saved_rbp_offset && rsp_ + *rule.saved_rbp_offset >= below)
      rbp_ = word_at(rsp_ + *rule.saved_rbp_offset);
    const auto next = word_at(rsp_ - kWord);
    return next && rsp_ > below ? std::optional(Address(*next)) : std::nullopt;
  }

 private:
  std::optional<uint64_t> word_at(uint64_t address) const {
    return load<uint64_t>(stack_, address - stack_address_.value());
  }

  ByteView stack_;
  Address stack_address_;
  uint64_t rsp_;
  std::optional<uint64_t> rbp_;
};

}  // namespace microflow
