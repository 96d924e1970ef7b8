#pragma once

#include <sys/mman.h>

#include "sandbox/call_memory.h"

namespace microflow {

inline constexpr Address kCode(0x400000);
inline constexpr Address kStackTop(0x7ffe'0000'0800);

// Code at kCode, and zeroes at every address above it.
class Snippet : public MemorySource {
 public:
  explicit Snippet(Bytes code) : code_(std::move(code)) {}

  std::optional<CodeImage> code_at(Address address) override {
    if (!page_range(kCode).contains(address)) return std::nullopt;
    return CodeImage{page_range(kCode), code_};
  }
  std::optional<Page> page_at(Address page) override {
    if (page < kCode) return std::nullopt;
    return Page{page, PROT_READ | PROT_WRITE, std::make_shared<PageBytes>()};
  }
  Verdict explain_missing(Address /*address*/) override { return {Status::kFault, "missing"}; }

  CheckedCall check(std::optional<uint64_t> expected,
                    const std::map<Register, uint64_t>& registers = {}) {
    Call call;
    call.origin = expected ? Origin::kSampled : Origin::kEdited;
    if (!expected) call.exactness = Exactness::kAtEntry;
    call.entry = kCode;
    call.registers.general[kRsp] = kStackTop.value();
    for (const auto& [reg, value] : registers) call.registers.general[reg] = value;
    call.returned = {expected.value_or(0), 0};
    return check_call(sandbox_, *this, {}, call);
  }
  Workload workload(const CheckedCall& call) { return {this, sandbox_.code_used(), {&call}}; }

 private:
  Bytes code_;
  Sandbox sandbox_;
};

}  // namespace microflow
