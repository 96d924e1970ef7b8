#include "replay/memory/call_effects.h"

#include <algorithm>

#include "replay/memory/pointer_reach.h"
#include "sandbox/trace/own_stack.h"
#include "sandbox/trace/undefined_bytes.h"

namespace microflow {
namespace {

// Goes through a trace, and keeps track of which bytes hold something that the program put there.
class EffectFollower {
 public:
  EffectFollower(CallEffects& effects, Address entry_stack_pointer, AddressRange image)
      : effects_(effects), image_(image), undefined_(effects.own_stack, entry_stack_pointer) {}

  void follow(const Trace& trace, const std::vector<AllocatorCall>& allocator_calls,
              const Outcome& outcome, PointerReach* reach) {
    auto allocator = allocator_calls.begin();
    trace.for_each_step([&](const TraceStep& step) {
      undefined_.apply(step);
      if (step.traced.instruction.is_system_call) in_kernel(outcome.kernel_accesses);
      const bool is_in_allocator =
          allocator != allocator_calls.end() && allocator->contains(step.number);
      if (reach != nullptr) reach->apply(step, is_in_allocator);
      if (!is_in_allocator) return in_program(step);
      in_allocator(step, *allocator);
      if (step.number == allocator->last_step) finish(*allocator++);
    });
    for (auto& [address, page] : effects_.pages) {
      for (uint64_t offset = 0; offset < kPageSize && trace.is_whole; ++offset)
        page.undefined[offset] = undefined_.contains(address + offset);
    }
  }

 private:
  template <typename Visit>
  void for_each_byte(AddressRange range, Visit visit) {
    for (auto page = effects_.pages.lower_bound(range.start.page());
         page != effects_.pages.end() && page->first < range.end; ++page) {
      const AddressRange part = range.intersect(page_range(page->first));
      for (Address byte = part.start; byte < part.end; byte = byte + 1)
        visit(page->second, byte.page_offset());
    }
  }

  void set_written(AddressRange range, bool is_written) {
    for_each_byte(range, [&](CallEffects::PageUse& page, uint64_t offset) {
      page.written[offset] = is_written;
    });
  }

  // The trace does not say which system call this is, so it counts as any of them. At worst, that
  // compares some uninitialised bytes.
  void in_kernel(const std::vector<runner::KernelAccess>& accesses) {
    for (const runner::KernelAccess& access : accesses) {
      if (access.writes)
        undefined_.set({Address(access.address), Address(access.address + access.size)}, false);
    }
  }

  void in_program(const TraceStep& step) {
    const Instruction& instruction = step.traced.instruction;
    const bool is_own = image_.contains(Address(instruction.address));
    // Skip indirect jumps, which are taken to be PLT stubs, so that the call before the stub is
    // kept.
    if (is_own && instruction.flow != Flow::kIndirectJump)
      last_own_instruction_ = Address(instruction.address);
    for (const Access& access : step.accesses) {
      if (effects_.own_stack.intersect(access.range) == access.range) continue;
      const MemoryOperand& operand = step.traced.operands[access.operand];
      // Only one of the builds may protect its stack.
      constexpr uint64_t kCanaryOffset = 0x28;
      const bool is_canary = operand.is_thread_local && operand.displacement == kCanaryOffset;
      for_each_byte(access.range, [&](CallEffects::PageUse& page, uint64_t offset) {
        if (access.reads) page.read.set(offset);
        if (access.reads && is_own && !is_canary) page.read_by_build.set(offset);
        if (access.reads && !page.written[offset]) page.input.set(offset);
        if (access.writes) page.written.set(offset);
      });
      if (access.writes) {
        effects_.stores.push_back(
            {access.range, last_own_instruction_, is_own ? operand : MemoryOperand()});
      }
    }
  }

  void in_allocator(const TraceStep& step, const AllocatorCall& call) {
    const AddressRange block{call.allocated, call.allocated + call.allocated_size};
    for (const Access& access : step.accesses) {
      reads_header_ |= access.reads && access.range.contains(call.freed - kWord);
      if (!access.writes) continue;
      // realloc() copies the program's data, and posix_memalign() stores its result.
      const bool is_data = (call.freed != Address() && block.contains(access.range.start)) ||
                           access.range.start == call.result_slot;
      set_written(access.range, is_data);
    }
  }

  // free() is not told the size. glibc keeps it in the word before the block, with three flags.
  uint64_t size_of_old_block(const AllocatorCall& call) const {
    constexpr uint64_t kFlags = 7;
    if (call.freed_size != 0 || !reads_header_) return call.freed_size;
    return std::max(header_before(call.freed) & ~kFlags, kWord) - kWord;
  }

  uint64_t header_before(Address block) const {
    const auto page = effects_.pages.find((block - kWord).page());
    if (page == effects_.pages.end()) return 0;
    return load<uint64_t>(*page->second.before, (block - kWord).page_offset()).value_or(0);
  }

  void finish(AllocatorCall call) {
    if (call.result_slot != Address())
      call.allocated = Address(effects_.word_at(call.result_slot).value_or(0));
    std::vector<NewBlock>& blocks = effects_.new_blocks;
    const AddressRange block{call.allocated, call.allocated + call.allocated_size};
    const auto own = std::ranges::find(blocks, call.freed,
                                       [](const NewBlock& each) { return each.range.start; });
    if (call.freed != Address() && call.freed == call.allocated) {
      if (own != blocks.end()) own->range = block;
    } else {
      if (own != blocks.end()) {
        set_written(own->range, false);
        blocks.erase(own);
      } else if (call.freed != Address()) {
        set_written({call.freed, call.freed + size_of_old_block(call)}, false);
        effects_.freed.insert(call.freed);
      }
      if (call.allocated != Address() && !block.empty()) {
        blocks.push_back({block});
        if (call.freed == Address()) {
          set_written(block, call.is_zeroed);
          undefined_.set(block, !call.is_zeroed);
        }
      }
    }
    reads_header_ = false;
  }

  CallEffects& effects_;
  AddressRange image_;
  Address last_own_instruction_;
  UndefinedBytes undefined_;
  bool reads_header_ = false;  // of the block that the allocator is now freeing
};

}  // namespace

bool CallEffects::has_written(Address byte) const {
  const auto page = pages.find(byte.page());
  return page != pages.end() && page->second.written[byte.page_offset()];
}

bool CallEffects::is_undefined(Address byte) const {
  const auto page = pages.find(byte.page());
  return page != pages.end() && page->second.undefined[byte.page_offset()];
}

bool CallEffects::has_read(Address byte) const {
  const auto page = pages.find(byte.page());
  return page != pages.end() && page->second.read[byte.page_offset()];
}

uint8_t CallEffects::skipped_bits_of(Address byte) const {
  const auto page = pages.find(byte.page());
  return page != pages.end() ? page->second.skipped_bits[byte.page_offset()] : 0;
}

std::optional<uint8_t> CallEffects::byte_at(Address address) const {
  const auto page = pages.find(address.page());
  if (page == pages.end()) return std::nullopt;
  return page->second.after[address.page_offset()];
}

std::optional<uint64_t> CallEffects::word_at(Address address) const {
  const auto page = pages.find(address.page());
  if (page == pages.end()) return std::nullopt;
  return load<uint64_t>(page->second.after, address.page_offset());
}

std::optional<uint64_t> CallEffects::word_at_entry(Address address) const {
  const auto page = pages.find(address.page());
  if (page == pages.end()) return std::nullopt;
  return load<uint64_t>(*page->second.before, address.page_offset());
}

const NewBlock* CallEffects::block_holding(Address address) const {
  const NewBlock* ending = nullptr;
  for (const NewBlock& block : new_blocks) {
    if (block.range.contains(address)) return &block;
    if (block.range.end == address) ending = &block;
  }
  return ending;
}

const CallEffects::Store* CallEffects::store_to(Address byte) const {
  const auto found = std::find_if(stores.rbegin(), stores.rend(),
                                  [&](const Store& each) { return each.range.contains(byte); });
  return found == stores.rend() ? nullptr : &*found;
}

CallEffects observe_effects(Sandbox& sandbox, PatchedMemory& memory, const Function& function,
                            const Subject& subject, bool finds_reach) {
  const Call& call = subject.call;
  const CheckedCall& checked = subject.checked;
  memory.turn_to(call);
  Call with_pages = call;
  for (const NeededPage& page : checked.pages) with_pages.pages.push_back(page.fetched);
  for (const auto& [site, how] : checked.tape_sites) {
    if (!how.trap.empty()) sandbox.add_trap(memory, site, how.trap);
  }
  Trial trial(sandbox, memory, with_pages);
  const Outcome outcome = trial.run(checked.input, checked.limit_ns);
  const Trace& trace = trial.trace(checked.input, checked.limit_ns);
  CallEffects effects{.output = outcome.frame.output,
                      .own_stack = own_stack(trace, function, call.registers.stack_pointer()),
                      .has_failed = outcome.failure.has_value(),
                      .is_whole = trace.is_whole};
  for (const auto& [address, page] : trial.pages()) {
    const auto after = outcome.written.find(address);
    effects.pages[address] = {page.at_entry,
                              after != outcome.written.end() ? after->second : *page.at_entry};
  }
  PointerReach reach(call.registers.general, effects.own_stack,
                     [&](Address word) { return effects.word_at_entry(word); });
  EffectFollower(effects, call.registers.stack_pointer(), memory.image())
      .follow(trace, sandbox.allocators().calls_in(trace, memory), outcome,
              finds_reach ? &reach : nullptr);
  effects.reach = reach.take();
  std::ranges::move(memory.new_variables(), std::back_inserter(effects.new_blocks));
  for (const Block* block : std::set(trace.blocks.begin(), trace.blocks.end()))
    effects.code_run.emplace(block->front().instruction.address, block->back().instruction.next());
  for (auto& [address, page] : effects.pages) {
    for (uint64_t offset = 0; offset < kPageSize; ++offset) {
      if (!trace.is_whole && page.after[offset] != (*page.before)[offset]) page.written.set(offset);
      if (effects.own_stack.contains(address + offset)) page.written.reset(offset);
    }
  }
  return effects;
}

}  // namespace microflow
