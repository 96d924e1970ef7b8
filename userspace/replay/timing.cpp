#include "replay/timing.h"

#include <sys/mman.h>

#include <bit>

#include "base/error.h"
#include "replay/trap.h"

namespace microflow {
namespace {

using Ending = RunnerProcess::Ending;

// Well under vm.max_map_count, leaving room for code and executable pages.
constexpr size_t kMaxRanges = 20000;
constexpr size_t kTimerWarmUps = 8;
constexpr size_t kTimerSamples = 32;

double ticks_of(const runner::CallFrame& frame) {
  return static_cast<double>(frame.output.end_ticks - frame.output.start_ticks) -
         static_cast<double>(frame.emulation_ticks);
}

}  // namespace

std::vector<AddressRange> coalesce(const std::set<Address>& pages, size_t limit) {
  for (uint64_t gap = 0;; gap = 4 * gap + kPageSize) {
    std::vector<AddressRange> ranges;
    for (const Address page : pages) {
      if (!ranges.empty() && page - ranges.back().end <= gap &&
          RunnerProcess::can_map({ranges.back().start, page + kPageSize})) {
        ranges.back().end = page + kPageSize;
      } else {
        ranges.push_back(page_range(page));
      }
    }
    if (ranges.size() <= limit || gap > runner::kUserSpaceEnd) return ranges;
  }
}

TimingSession::TimingSession(MemorySource& memory, const std::set<Address>& code,
                             std::vector<const CheckedCall*> calls)
    : memory_(memory), code_(code), calls_(std::move(calls)) {
  start_runner();
}

// Bridged gaps read as zeroes, but the checks showed that no call goes there.
void TimingSession::start_runner() {
  runner_ = std::make_unique<RunnerProcess>();
  state_.clear();
  std::set<Address> pages;
  std::set<Address> executable;
  for (const CheckedCall* call : calls_) {
    for (const NeededPage& page : call->pages) {
      pages.insert(page.fetched.address);
      state_.try_emplace(page.fetched.address, PageState{page.at_entry.get(), 0});
      if ((page.fetched.protection & PROT_EXEC) != 0) executable.insert(page.fetched.address);
    }
  }
  for (const AddressRange range : coalesce(pages, kMaxRanges)) runner_->map(range);
  for (const auto& [address, page] : state_) runner_->write(address, *page.contents);
  for (const Address page : executable) {
    runner_->protect(page_range(page), PROT_READ | PROT_WRITE | PROT_EXEC);
  }
  for (const Address address : code_) {
    if (const auto image = memory_.code_at(address)) {
      load_code(*runner_, *image, code_chunk_at(*image, address));
    }
  }
  runner_->flush();
}

std::vector<TimingSession::Write> TimingSession::writes_before(const CheckedCall& call) const {
  std::vector<Write> writes;
  for (const NeededPage& page : call.pages) {
    const PageState& state = state_.at(page.fetched.address);
    LineMask lines = state.unknown;
    if (state.contents != page.at_entry.get())
      lines |= differing_lines(*state.contents, *page.at_entry);
    while (lines != 0) {
      const int first = std::countr_zero(lines);
      const int count = std::countr_one(lines >> first);
      writes.push_back({page.fetched.address + first * kLineSize,
                        ByteView(*page.at_entry).subspan(first * kLineSize, count * kLineSize)});
      lines &= lines + (LineMask{1} << first);  // clears that run of ones
    }
  }
  return writes;
}

// Adds calls from the front of `schedule` while they fit, and at least one.
std::vector<TimingSession::Pending> TimingSession::fill_batch(
    std::span<const CheckedCall* const> schedule) {
  std::vector<Pending> batch;
  for (const CheckedCall* call : schedule) {
    if (stopped_.contains(call)) break;
    const std::vector<Write> writes = writes_before(*call);
    size_t write_bytes = 0;
    for (const Write& write : writes) write_bytes += write.bytes.size();
    size_t call_bytes = sizeof(runner::CallFrame);
    for (const ExpectedBytes& output : call->outputs) call_bytes += output.bytes.size();
    const size_t call_steps = 1 + call->outputs.size();
    if (!batch.empty() &&
        !runner_->has_room(writes.size() + call_steps, write_bytes + call_bytes)) {
      break;
    }

    for (const Write& write : writes) runner_->write(write.address, write.bytes);
    if (!runner_->has_room(call_steps, call_bytes)) runner_->flush();
    Pending& pending = batch.emplace_back(Pending{runner_->call(call->input), {}});
    for (const ExpectedBytes& output : call->outputs) {
      pending.outputs.push_back(
          runner_->read({output.address, output.address + output.bytes.size()}));
    }
    for (const NeededPage& page : call->pages) {
      state_[page.fetched.address] = {page.at_entry.get(), page.changed};
    }
  }
  return batch;
}

Timing TimingSession::collect(const CheckedCall& call, const Pending& pending) const {
  const runner::CallFrame frame = runner_->frame(pending.call);
  bool right = call.returned_rightly(frame.output);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    right = right && std::ranges::equal(call.outputs[i].bytes, runner_->bytes(pending.outputs[i]));
  }
  if (!right) return {0, Verdict{Status::kDiverged, "gave another result when it was timed"}};
  return {ticks_of(frame), std::nullopt};
}

void TimingSession::run_batch(std::span<const CheckedCall* const> schedule,
                              std::vector<Timing>& timings) {
  const std::vector<Pending> batch = fill_batch(schedule);
  int64_t limit_ns = 0;
  for (const CheckedCall* call : schedule.first(batch.size())) {
    limit_ns = std::max(limit_ns, call->limit_ns);
  }
  const auto result = runner_->submit(limit_ns);
  for (size_t i = 0; i < batch.size(); ++i) {
    const Pending& pending = batch[i];
    if (result.steps_done > pending.call.step + pending.outputs.size()) {
      timings.push_back(collect(*schedule[i], pending));
      continue;
    }
    // What it wrote before it stopped is unknown, so the memory has to be set up afresh.
    stopped_[schedule[i]] = result.ending == Ending::kTrapped
                                ? describe_trap(runner_->frame(pending.call).trap, memory_)
                                : describe_failed_batch(result, limit_ns);
    start_runner();
    return;
  }
}

std::vector<Timing> TimingSession::run(std::span<const CheckedCall* const> schedule) {
  std::vector<Timing> timings;
  while (timings.size() < schedule.size()) {
    const auto rest = schedule.subspan(timings.size());
    if (const auto stopped = stopped_.find(rest.front()); stopped != stopped_.end()) {
      timings.push_back({0, stopped->second});
    } else {
      run_batch(rest, timings);
    }
  }

  runner::CallInput empty{};
  empty.entry = runner::kEmptyFunction;
  empty.mxcsr = VectorRegisters::kDefaultControl;
  std::vector<RunnerProcess::Slot> slots;
  for (size_t i = 0; i < kTimerWarmUps + kTimerSamples; ++i) slots.push_back(runner_->call(empty));
  runner_->flush();
  for (const auto& slot : std::span(slots).subspan(kTimerWarmUps)) {
    timer_ticks_.push_back(ticks_of(runner_->frame(slot)));
  }
  return timings;
}

}  // namespace microflow
