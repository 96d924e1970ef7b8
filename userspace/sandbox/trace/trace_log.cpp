#include "sandbox/trace/trace_log.h"

#include <algorithm>
#include <bit>
#include <csignal>

#include "base/error.h"

namespace microflow {

static_assert((BlockCopier::kEnd + TraceLimit::kMostWords * kWord).value() <
              runner::kSharedAddress);

TraceLog::TraceLog(RunnerProcess& runner, BlockCopier::CodeReader read_code, TraceDetail detail,
                   TraceLimit limit)
    : runner_(runner),
      detail_(detail),
      most_instructions_(limit.instructions),
      range_{BlockCopier::kEnd, BlockCopier::kEnd + limit.words * kWord},
      copier_(runner, std::move(read_code), detail) {
  runner_.map(range_);
}

void TraceLog::clear() {
  runner_.write(BlockCopier::kLogPointer, bytes_of(range_.start));
  runner_.write(BlockCopier::kCounter, bytes_of(uint64_t{0}));
  words_.clear();
  instruction_count_ = 0;
}

bool TraceLog::serve(const runner::Trap& trap) {
  return trap.signal == SIGTRAP && copier_.link(Address(trap.instruction));
}

bool TraceLog::is_overflow(const runner::Trap& trap) const {
  return trap.is_page_fault != 0 && Address(trap.address).page() == range_.end;
}

void TraceLog::fetch() {
  // Small enough to stay in the caches.
  constexpr uint64_t kPartSize = 64 * kPageSize;
  if (!runner_.has_room(3, 2 * kPageSize)) runner_.flush();
  const auto pointer = runner_.read({BlockCopier::kLogPointer, BlockCopier::kLogPointer + kWord});
  const auto counter = runner_.read({BlockCopier::kCounter, BlockCopier::kCounter + kWord});
  // Most logs come whole with the first reply.
  RunnerProcess::Slot part = runner_.read(page_range(range_.start));
  runner_.flush();
  instruction_count_ = load<uint64_t>(runner_.bytes(counter)).value();
  const auto logged_to = load<Address>(runner_.bytes(pointer)).value();
  if (logged_to < range_.start || logged_to > range_.end + kPageSize)
    fail("it overwrites the tracer's own memory");
  const Address end = std::min(logged_to, range_.end);
  words_.resize((end - range_.start) / kWord);
  for (size_t done = 0; done < words_.size();) {
    if (done > 0) {
      const Address next = range_.start + done * kWord;
      part = runner_.read({next, std::min(next + kPartSize, end)});
      runner_.flush();
    }
    const size_t count = std::min(part.size / kWord, words_.size() - done);
    std::memcpy(&words_[done], runner_.bytes(part).data(), count * kWord);
    done += count;
  }
}

void TraceLog::decode(uint64_t tls_base, bool is_whole, Trace& trace) const {
  trace.clear();
  trace.instruction_count = instruction_count_;
  trace.is_whole = is_whole;
  for (std::span<const uint64_t> log = words_; !log.empty();) {
    if (trace.instruction_count >= most_instructions_) {
      trace.is_whole = false;
      return;
    }
    const Block* block = copier_.block(log.front());
    if (block == nullptr) fail("it overwrites the tracer's own memory");
    log = log.subspan(1);
    auto step = static_cast<uint32_t>(trace.instruction_count);
    for (const TracedInstruction& traced : *block) {
      if (!traced.operands.empty() && logs_accesses(detail_)) {
        const size_t words = traced.words_logged();
        if (words > log.size()) return;
        trace.add_accesses(traced, step, log.first(words), tls_base);
        log = log.subspan(words);
      }
      if (traced.notable_registers != 0 && detail_ == TraceDetail::kEffects) {
        const size_t words = std::popcount(traced.notable_registers);
        if (words > log.size()) return;
        RegisterValues& values = trace.values.emplace_back(RegisterValues{step});
        std::ranges::copy(log.first(words), values.words.begin());
        log = log.subspan(words);
      }
      ++step;
    }
    trace.blocks.push_back(block);
    trace.instruction_count += block->size();
  }
}

}  // namespace microflow
