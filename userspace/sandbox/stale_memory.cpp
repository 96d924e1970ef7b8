#include "sandbox/stale_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <functional>
#include <unordered_map>

namespace microflow {
namespace {

// Marks the values that are computed from some bytes of the call's starting memory.
class Taint {
 public:
  // Decides whether a byte starts out tainted. It is asked only about writable bytes that are
  // outside the call's own stack and its buffers.
  using IsSource = std::function<bool(const TouchedPage&, uint64_t offset)>;

  Taint(const TracedTrial& call, IsSource is_source)
      : call_(call), is_source_(std::move(is_source)) {}

  struct Use {
    bool decides_branch = false;  // a conditional one
    bool decides_address = false;
  };

  Use apply(const TraceStep& step) {
    const TracedInstruction& traced = step.traced;
    const bool has_tainted_address = (registers_ & traced.registers) != 0;
    bool is_tainted = (registers_ & traced.sources) != 0;
    for (const Access& access : step.accesses) {
      if (access.reads) is_tainted |= reads_taint(access.range);
    }
    for (const Access& access : step.accesses) {
      if (access.writes) write(access.range, is_tainted);
    }
    registers_ = is_tainted ? registers_ | traced.destinations : registers_ & ~traced.destinations;
    registers_ &= ~uint64_t{mask_of(kRsp)};
    const Flow flow = traced.instruction.flow;
    const bool is_indirect = flow == Flow::kIndirectJump || flow == Flow::kIndirectCall;
    return {is_tainted && flow == Flow::kConditionalJump,
            has_tainted_address || (is_tainted && is_indirect)};
  }

  // For an instruction whose results count as untainted whatever it reads.
  void skip(const TraceStep& step) {
    for (const Access& access : step.accesses) {
      if (access.writes) write(access.range, false);
    }
    registers_ &= ~step.traced.destinations;
  }

 private:
  // For each aligned word in the range, calls `visit` with a mask of its tainted bytes and a mask
  // of its bytes that are in the range. Bit N is byte N.
  template <typename Visit>
  void for_each_word(AddressRange range, Visit visit) {
    // A prefetch may name any address and any size, and nothing that is real is larger than this.
    if (range.size() > kMaxPagesPerCall * kPageSize) return;
    for (Address word(range.start.value() / kWord * kWord); word < range.end; word = word + kWord) {
      const AddressRange part = range.intersect({word, word + kWord});
      const auto [state, is_new] = words_.try_emplace(word.value());
      if (is_new) state->second = sources_in(word);
      visit(state->second, static_cast<uint8_t>(((1U << part.size()) - 1) << (part.start - word)));
    }
  }

  uint8_t sources_in(Address word) const {
    const auto page = call_.trial.pages().find(word.page());
    if (page == call_.trial.pages().end() || (page->second.fetched.protection & PROT_WRITE) == 0 ||
        call_.own_stack.contains(word))
      return 0;
    uint8_t sources = 0;
    for (uint64_t byte = 0; byte < kWord; ++byte) {
      if (is_source_(page->second, word.page_offset() + byte) &&
          !call_.trial.is_in_buffer(word + byte))
        sources |= 1U << byte;
    }
    return sources;
  }

  bool reads_taint(AddressRange range) {
    bool is_tainted = false;
    for_each_word(range,
                  [&](uint8_t tainted, uint8_t bytes) { is_tainted |= (tainted & bytes) != 0; });
    return is_tainted;
  }

  void write(AddressRange range, bool is_tainted) {
    for_each_word(range, [&](uint8_t& tainted, uint8_t bytes) {
      tainted = is_tainted ? tainted | bytes : tainted & ~bytes;
    });
  }

  const TracedTrial& call_;
  IsSource is_source_;
  uint64_t registers_ = 0;  // as in TracedInstruction::sources
  std::unordered_map<uint64_t, uint8_t> words_;
};

}  // namespace

bool follows_what_it_changes(const TracedTrial& call, const Outcome& outcome,
                             const std::vector<AllocatorCall>& allocator_calls) {
  Taint taint(call, [&](const TouchedPage& page, uint64_t offset) {
    const auto after = outcome.written.find(page.fetched.address);
    return after != outcome.written.end() && after->second[offset] != (*page.at_entry)[offset];
  });
  bool follows = false;
  auto allocator = allocator_calls.begin();
  call.trace.for_each_step([&](const TraceStep& step) {
    if (follows) return;
    while (allocator != allocator_calls.end() && allocator->last_step < step.number) ++allocator;
    if (allocator != allocator_calls.end() && allocator->contains(step.number))
      return taint.skip(step);
    const Taint::Use use = taint.apply(step);
    follows = use.decides_branch || use.decides_address;
  });
  return follows;
}

bool is_led_by_late_memory(const TracedTrial& call) {
  Taint taint(call, [](const TouchedPage&, uint64_t) { return true; });
  bool is_led = false;
  // For each function that has not returned, the value of `is_led` when it was entered. Branches in
  // the innermost one are ignored: the C library's wrappers test flags of their own, but make their
  // system call either way.
  std::vector<bool> at_entries;
  call.trace.for_each_step([&](const TraceStep& step) {
    is_led |= taint.apply(step).decides_branch;
    const Instruction& instruction = step.traced.instruction;
    if (instruction.is_call()) at_entries.push_back(is_led);
    if (instruction.flow == Flow::kReturn && !at_entries.empty()) at_entries.pop_back();
    // A tail call through the linkage table.
    if (instruction.flow == Flow::kIndirectJump && step.traced.registers == 0) {
      if (!at_entries.empty()) at_entries.pop_back();
      at_entries.push_back(is_led);
    }
  });
  return at_entries.empty() ? is_led : at_entries.back();
}

}  // namespace microflow
