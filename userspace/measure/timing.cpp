#include "measure/timing.h"

#include <algorithm>
#include <bit>

#include "sandbox/process/call_loop.h"

namespace microflow {
namespace {

constexpr size_t kToolWarmUps = 4;
// Room in a batch for a request's two readings of the counters and two of the core's width.
constexpr size_t kReadingSteps = 4;
constexpr size_t kReadingBytes = 384;
constexpr uint64_t kRequestsPerGauge = 16;
// A sample takes 10 to 20 microseconds in a virtual machine.
constexpr uint32_t kSamplePeriodUs = 47;

double ticks_of(const runner::CallFrame& frame) {
  return static_cast<double>(frame.output.end_ticks - frame.output.start_ticks) -
         static_cast<double>(frame.emulation_ticks);
}

size_t output_bytes(const CheckedCall& call) {
  size_t bytes = 0;
  for (const ExpectedBytes& output : call.outputs) bytes += output.bytes.size();
  return bytes;
}

size_t action_bytes(const TimingRequest& request) {
  return (request.preparation.actions.size() + request.preparation.flushed_early.size() + 1) *
         sizeof(uint64_t);
}

}  // namespace

uint32_t warm_ups_for(uint64_t instruction_count) {
  return std::clamp<uint64_t>(40000 / std::max<uint64_t>(instruction_count, 1), 1, 24);
}

void deepen_some_scrubs(std::span<TimingRequest> pass) {
  constexpr size_t kMostInAPass = 16;
  std::vector<Preparation*> scrubs;
  for (TimingRequest& request : pass) {
    if (request.preparation.scrubs_branches) scrubs.push_back(&request.preparation);
  }
  const size_t count = std::min(scrubs.size(), kMostInAPass);
  for (size_t index = 0; index < count; ++index)
    scrubs[index * scrubs.size() / count]->deepen_scrub();
}

bool sweeps_before(std::span<const TimingRequest> pass) {
  int votes = 0;
  for (const TimingRequest& request : pass) {
    if (request.warm_ups == 0 && !request.preparation.flushed_early.empty())
      votes += request.preparation.wants_sweep ? 1 : -1;
  }
  return votes > 0;
}

TimingSession::TimingSession(Workload workload, const CounterGroup* counters)
    : workload_(std::move(workload)), counters_(counters) {
  start_runner();
}

void TimingSession::start_runner() {
  flushed_.clear();
  install_tools(memory_.emplace(workload_, counters_ != nullptr ? counters_->fd() : -1).runner());
  memory_->add_shortcuts(workload_);
}

void TimingSession::flush_early(std::span<const TimingRequest> requests) {
  RunnerProcess& runner = memory_->runner();
  flushed_.clear();
  std::set<const CheckedCall*> seen;
  for (const TimingRequest& request : requests) {
    const std::vector<Address>& lines = request.preparation.flushed_early;
    if (!seen.insert(request.call).second || request.warm_ups > 0 || lines.empty()) continue;
    if (!runner.has_room(1, action_bytes(request))) runner.flush();
    runner.condition(flushes_of(lines));
    flushed_.insert(&request);
  }
  if (!sweeps_before(requests)) return;
  runner.flush();
  sweep_last_cache();
}

// A new batch in the middle of a request would undo its warming up.
bool TimingSession::has_room_for(const TimingRequest& request) {
  size_t changed = 0;
  for (const NeededPage& page : request.call->pages) changed += std::popcount(page.changed);
  const size_t lines =
      request.call->pages.size() * (kPageSize / kLineSize) + request.warm_ups * changed;
  const size_t calls = request.warm_ups + 1;
  return memory_->runner().has_room(
      lines + calls + request.call->outputs.size() + 2 + kReadingSteps,
      kReadingBytes + lines * kLineSize + calls * request.call->input.size() +
          action_bytes(request) + output_bytes(*request.call));
}

TimingSession::Pending TimingSession::queue(const TimingRequest& request) {
  RunnerProcess& runner = memory_->runner();
  const CheckedCall& call = *request.call;
  Pending pending;
  if (request.is_gauged) pending.width_before = runner.gauge_width();
  for (uint32_t done = 0; done < request.warm_ups; ++done) {
    memory_->restore(call, memory_->writes_before(call));
    runner.call(call.input);
  }
  const std::vector<CallMemory::Write> writes = memory_->writes_before(call);
  memory_->restore(call, writes);
  const size_t bytes = action_bytes(request) + call.input.size() + output_bytes(call);
  if (!runner.has_room(3 + kReadingSteps + call.outputs.size(), bytes + kReadingBytes)) {
    runner.flush();
    pending.width_before.reset();
  }
  std::vector<Address> still_warm = request.preparation.flushed_early;
  if (flushed_.erase(&request) > 0) {
    std::set<Address> written;
    for (const CallMemory::Write& write : writes)
      written.insert({write.address.page(), (write.address + write.bytes.size() - 1).page()});
    std::erase_if(still_warm, [&](Address line) { return !written.contains(line.page()); });
  }
  if (!still_warm.empty()) runner.condition(flushes_of(still_warm));
  if (!request.preparation.actions.empty()) runner.condition(request.preparation.actions);
  CallStart input = call.input;
  input.extra_calls = request.extra_calls;
  if (request.purpose == Purpose::kCountEmpty) input.entry = runner::kEmptyFunction;
  const bool counts = request.purpose >= Purpose::kCount;
  if (counts) pending.counts_before = runner.read_counters(counters_->reading_size());
  pending.call = runner.call(input);
  if (counts) pending.counts_after = runner.read_counters(counters_->reading_size());
  for (const ExpectedBytes& output : call.outputs) {
    pending.outputs.push_back(runner.read({output.address, output.address + output.bytes.size()}));
  }
  pending.last_step = pending.call.step + pending.outputs.size() + (counts ? 1 : 0);
  if (request.is_gauged || requests_queued_++ % kRequestsPerGauge == 0) {
    pending.width_after = runner.gauge_width();
    ++pending.last_step;
  }
  return pending;
}

Timing TimingSession::collect(const TimingRequest& request, const Pending& pending) {
  const CheckedCall& call = *request.call;
  const RunnerProcess& runner = memory_->runner();
  const runner::CallFrame frame = runner.frame(pending.call);
  bool right = call.returned_rightly(frame.output);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    right = right && std::ranges::equal(call.outputs[i].bytes, runner.bytes(pending.outputs[i]));
  }
  if (!right && request.purpose != Purpose::kCountEmpty)
    return {.failure = Verdict{Status::kDiverged, "gave another result when it was timed"}};
  // An emulated system call also clears the segment register. That does not count as a disturbance,
  // since every retry would have it too.
  const bool has_traps = frame.emulated_system_calls > 0 || frame.played.trapped > 0;
  // A long call may make system calls beyond the end of its trace, which have no shortcuts. With at
  // least this many ticks for each, their traps add no more than about 3%.
  constexpr uint64_t kTicksThatHideTrap = 200'000;
  const bool do_traps_matter =
      frame.emulated_system_calls > 0 ||
      frame.played.trapped * kTicksThatHideTrap > frame.output.end_ticks - frame.output.start_ticks;
  Timing timing{ticks_of(frame), frame.output.segment == 0 && !has_traps, do_traps_matter};
  if (pending.width_after) timing.width = widths_.emplace_back(runner.width(*pending.width_after));
  if (pending.width_before)
    timing.width = std::min(timing.width, runner.width(*pending.width_before));
  if (request.purpose < Purpose::kCount) return timing;
  timing.counts =
      counters_->between(runner.bytes(pending.counts_before), runner.bytes(pending.counts_after))
          .value_or(std::vector<double>());
  return timing;
}

// Runs requests from the front while they fit, and at least one.
void TimingSession::run_batch(std::span<const TimingRequest* const> requests,
                              std::vector<Timing>& timings) {
  std::vector<Pending> batch;
  int64_t limit_ns = 0;
  for (const TimingRequest* request : requests) {
    if (stopped_.contains(request->call) || (!batch.empty() && !has_room_for(*request))) break;
    batch.push_back(queue(*request));
    limit_ns = std::max(limit_ns, request->call->limit_ns);
  }
  RunnerProcess& runner = memory_->runner();
  const bool samples = requests.front()->purpose == Purpose::kSample;
  runner.set_sample_period(samples ? kSamplePeriodUs : 0);
  const auto result = runner.submit(samples ? 4 * limit_ns : limit_ns);
  runner.set_sample_period(0);
  std::ranges::copy(runner.take_samples(), std::back_inserter(samples_));
  for (size_t i = 0; i < batch.size(); ++i) {
    if (result.steps_done > batch[i].last_step) {
      timings.push_back(collect(*requests[i], batch[i]));
      continue;
    }
    // What it wrote before it stopped is unknown, so the memory has to be set up afresh.
    stopped_[requests[i]->call] = why_call_stopped(runner, result, limit_ns, *workload_.memory);
    start_runner();
    return;
  }
}

std::vector<Timing> TimingSession::run_once(std::span<const TimingRequest* const> requests) {
  std::vector<Timing> timings;
  while (timings.size() < requests.size()) {
    const auto rest = requests.subspan(timings.size());
    if (const auto stopped = stopped_.find(rest.front()->call); stopped != stopped_.end()) {
      timings.push_back({.failure = stopped->second});
    } else {
      run_batch(rest, timings);
    }
  }
  return timings;
}

void TimingSession::time_tool(uint64_t entry, size_t count, std::vector<double>& ticks) {
  RunnerProcess& runner = memory_->runner();
  const CallStart input{{.mxcsr = VectorRegisters::kDefaultControl, .entry = entry}};
  std::vector<RunnerProcess::Slot> slots;
  slots.reserve(kToolWarmUps + count);
  for (size_t i = 0; i < kToolWarmUps + count; ++i) slots.push_back(runner.call(input));
  runner.flush();
  for (const auto& slot : std::span(slots).subspan(kToolWarmUps))
    ticks.push_back(ticks_of(runner.frame(slot)));
}

std::vector<Timing> TimingSession::run(std::span<const TimingRequest> requests) {
  flush_early(requests);
  std::vector<Timing> timings(requests.size());
  std::vector<const TimingRequest*> wanted;
  for (const TimingRequest& request : requests) wanted.push_back(&request);
  for (int attempt = 0; attempt <= kMostRetries && !wanted.empty(); ++attempt) {
    const std::vector<Timing> results = run_once(wanted);
    for (size_t i = 0; i < wanted.size(); ++i) timings[wanted[i] - requests.data()] = results[i];
    std::erase_if(wanted, [&](const TimingRequest* request) {
      return !timings[request - requests.data()].is_disturbed ||
             request->purpose == Purpose::kSample;
    });
  }
  time_tool(runner::kEmptyFunction, 32, timer_ticks_);
  time_tool(cycle_chain().value(), 8, chain_ticks_);
  return timings;
}

}  // namespace microflow
