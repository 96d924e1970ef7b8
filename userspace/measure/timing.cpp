#include "replay/timing.h"

#include <algorithm>
#include <bit>

#include "replay/trap.h"

namespace microflow {
namespace {

using Ending = RunnerProcess::Ending;

constexpr size_t kToolWarmUps = 4;
// For a shot's two readings of the counters, whatever their group, and its two gauges.
constexpr size_t kReadingSteps = 4;
constexpr size_t kReadingBytes = 384;
constexpr uint64_t kShotsPerGauge = 16;

double ticks_of(const runner::CallFrame& frame) {
  return static_cast<double>(frame.output.end_ticks - frame.output.start_ticks) -
         static_cast<double>(frame.emulation_ticks);
}

size_t output_bytes(const CheckedCall& call) {
  size_t bytes = 0;
  for (const ExpectedBytes& output : call.outputs) bytes += output.bytes.size();
  return bytes;
}

size_t action_bytes(const Shot& shot) {
  return (shot.preparation.actions.size() + shot.preparation.flushed_early.size() + 1) *
         sizeof(uint64_t);
}

}  // namespace

uint32_t warm_ups_for(uint64_t instruction_count) {
  return std::clamp<uint64_t>(40000 / std::max<uint64_t>(instruction_count, 1), 1, 24);
}

void deepen_some_scrubs(std::span<Shot> pass) {
  constexpr size_t kMostInAPass = 16;
  std::vector<Preparation*> scrubs;
  for (Shot& shot : pass) {
    if (shot.preparation.scrubs_branches) scrubs.push_back(&shot.preparation);
  }
  const size_t count = std::min(scrubs.size(), kMostInAPass);
  for (size_t index = 0; index < count; ++index)
    scrubs[index * scrubs.size() / count]->deepen_scrub();
}

TimingSession::TimingSession(Workload workload) : workload_(std::move(workload)) { start_runner(); }

void TimingSession::start_runner() {
  flushed_.clear();
  install_tools(memory_.emplace(workload_).runner());
}

void TimingSession::flush_early(std::span<const Shot> shots) {
  RunnerProcess& runner = memory_->runner();
  flushed_.clear();
  std::set<const CheckedCall*> seen;
  for (const Shot& shot : shots) {
    const std::vector<Address>& lines = shot.preparation.flushed_early;
    if (!seen.insert(shot.call).second || shot.warm_ups > 0 || lines.empty()) continue;
    if (!runner.has_room(1, action_bytes(shot))) runner.flush();
    runner.condition(flushes_of(lines));
    flushed_.insert(&shot);
  }
  if (flushed_.empty()) return;
  runner.flush();
  sweep_last_cache();
}

// A new batch in the middle of a shot would undo its warming up.
bool TimingSession::has_room_for(const Shot& shot) {
  size_t changed = 0;
  for (const NeededPage& page : shot.call->pages) changed += std::popcount(page.changed);
  const size_t lines = shot.call->pages.size() * (kPageSize / kLineSize) + shot.warm_ups * changed;
  const size_t calls = shot.warm_ups + 1;
  return memory_->runner().has_room(lines + calls + shot.call->outputs.size() + 2 + kReadingSteps,
                                    kReadingBytes + lines * kLineSize +
                                        calls * sizeof(runner::CallFrame) + action_bytes(shot) +
                                        output_bytes(*shot.call));
}

TimingSession::Pending TimingSession::queue(const Shot& shot) {
  RunnerProcess& runner = memory_->runner();
  const CheckedCall& call = *shot.call;
  Pending pending;
  if (shot.is_gauged) pending.width_before = runner.gauge_width();
  for (uint32_t done = 0; done < shot.warm_ups; ++done) {
    memory_->restore(call, memory_->writes_before(call));
    runner.call(call.input);
  }
  const std::vector<CallMemory::Write> writes = memory_->writes_before(call);
  memory_->restore(call, writes);
  const size_t bytes = action_bytes(shot) + sizeof(runner::CallFrame) + output_bytes(call);
  if (!runner.has_room(3 + kReadingSteps + call.outputs.size(), bytes + kReadingBytes)) {
    runner.flush();
    pending.width_before.reset();
  }
  std::vector<Address> still_warm = shot.preparation.flushed_early;
  if (flushed_.erase(&shot) > 0) {
    std::set<Address> written;
    for (const CallMemory::Write& write : writes)
      written.insert({write.address.page(), (write.address + write.bytes.size() - 1).page()});
    std::erase_if(still_warm, [&](Address line) { return !written.contains(line.page()); });
  }
  if (!still_warm.empty()) runner.condition(flushes_of(still_warm));
  if (!shot.preparation.actions.empty()) runner.condition(shot.preparation.actions);
  runner::CallInput input = call.input;
  input.extra_calls = shot.extra_calls;
  if (shot.purpose == Purpose::kCountEmpty) input.entry = runner::kEmptyFunction;
  const bool counts = shot.purpose != Purpose::kTime;
  if (counts) pending.counts_before = runner.read_counters(workload_.counters->reading_size());
  pending.call = runner.call(input);
  if (counts) pending.counts_after = runner.read_counters(workload_.counters->reading_size());
  for (const ExpectedBytes& output : call.outputs) {
    pending.outputs.push_back(runner.read({output.address, output.address + output.bytes.size()}));
  }
  pending.last_step = pending.call.step + pending.outputs.size() + (counts ? 1 : 0);
  if (shot.is_gauged || shots_queued_++ % kShotsPerGauge == 0) {
    pending.width_after = runner.gauge_width();
    ++pending.last_step;
  }
  return pending;
}

Timing TimingSession::collect(const Shot& shot, const Pending& pending) {
  const CheckedCall& call = *shot.call;
  const RunnerProcess& runner = memory_->runner();
  const runner::CallFrame frame = runner.frame(pending.call);
  bool right = call.returned_rightly(frame.output);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    right = right && std::ranges::equal(call.outputs[i].bytes, runner.bytes(pending.outputs[i]));
  }
  if (!right && shot.purpose != Purpose::kCountEmpty)
    return {0, false, Verdict{Status::kDiverged, "gave another result when it was timed"}};
  // An emulated system call is an exception too, and no retry would be without it.
  Timing timing{ticks_of(frame), frame.output.segment == 0 && frame.emulated_system_calls == 0};
  if (pending.width_after) timing.width = widths_.emplace_back(runner.width(*pending.width_after));
  if (pending.width_before)
    timing.width = std::min(timing.width, runner.width(*pending.width_before));
  if (shot.purpose == Purpose::kTime) return timing;
  timing.counts =
      workload_.counters
          ->between(runner.bytes(pending.counts_before), runner.bytes(pending.counts_after))
          .value_or(std::vector<double>());
  return timing;
}

// Runs shots from the front while they fit, and at least one.
void TimingSession::run_batch(std::span<const Shot* const> shots, std::vector<Timing>& timings) {
  std::vector<Pending> batch;
  int64_t limit_ns = 0;
  for (const Shot* shot : shots) {
    if (stopped_.contains(shot->call) || (!batch.empty() && !has_room_for(*shot))) break;
    batch.push_back(queue(*shot));
    limit_ns = std::max(limit_ns, shot->call->limit_ns);
  }
  RunnerProcess& runner = memory_->runner();
  const auto result = runner.submit(limit_ns);
  for (size_t i = 0; i < batch.size(); ++i) {
    if (result.steps_done > batch[i].last_step) {
      timings.push_back(collect(*shots[i], batch[i]));
      continue;
    }
    // What it wrote before it stopped is unknown, so the memory has to be set up afresh.
    stopped_[shots[i]->call] =
        result.ending == Ending::kTrapped
            ? describe_trap(runner.frame_of_step(result.steps_done).trap, *workload_.memory)
            : describe_failed_batch(result, limit_ns);
    start_runner();
    return;
  }
}

std::vector<Timing> TimingSession::run_once(std::span<const Shot* const> shots) {
  std::vector<Timing> timings;
  while (timings.size() < shots.size()) {
    const auto rest = shots.subspan(timings.size());
    if (const auto stopped = stopped_.find(rest.front()->call); stopped != stopped_.end()) {
      timings.push_back({0, false, stopped->second});
    } else {
      run_batch(rest, timings);
    }
  }
  return timings;
}

void TimingSession::time_tool(uint64_t entry, size_t count, std::vector<double>& ticks) {
  RunnerProcess& runner = memory_->runner();
  runner::CallInput input{.mxcsr = VectorRegisters::kDefaultControl, .entry = entry};
  std::vector<RunnerProcess::Slot> slots;
  for (size_t i = 0; i < kToolWarmUps + count; ++i) slots.push_back(runner.call(input));
  runner.flush();
  for (const auto& slot : std::span(slots).subspan(kToolWarmUps))
    ticks.push_back(ticks_of(runner.frame(slot)));
}

std::vector<Timing> TimingSession::run(std::span<const Shot> shots) {
  flush_early(shots);
  std::vector<Timing> timings(shots.size());
  std::vector<const Shot*> wanted;
  for (const Shot& shot : shots) wanted.push_back(&shot);
  for (int attempt = 0; attempt <= kMostRetries && !wanted.empty(); ++attempt) {
    const std::vector<Timing> results = run_once(wanted);
    for (size_t i = 0; i < wanted.size(); ++i) timings[wanted[i] - shots.data()] = results[i];
    std::erase_if(wanted,
                  [&](const Shot* shot) { return !timings[shot - shots.data()].is_disturbed; });
  }
  time_tool(runner::kEmptyFunction, 32, timer_ticks_);
  time_tool(cycle_chain().value(), 8, chain_ticks_);
  return timings;
}

}  // namespace microflow
