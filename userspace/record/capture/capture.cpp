#include "collect/capture.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/units.h"
#include "collect/sample_trim.h"
#include "recording/strip.h"

namespace microflow {
namespace {

constexpr int kIdleWaitMs = 20;
constexpr size_t kMaxBacklog = 2048;
constexpr size_t kMaxQueuedPages = 4096;

// Each is a process with its own copy of the target's code.
constexpr int64_t kMaxActiveRunners = 16;

int64_t finish_limit_ns(const Widening& widening) {
  const char* text = std::getenv("MICROFLOW_FINISH_LIMIT");
  if (text == nullptr) return (widening ? 4 : 1) * kSecond;
  try {
    return parse_duration_ns(text);
  } catch (const Error& error) {
    fail("MICROFLOW_FINISH_LIMIT: {}", error.what());
  }
}

// The thread stops once the probed instruction is done. Anywhere else, memory has moved on.
bool is_stopped_at_entry(const StoppedThread& stopped, const Call& call, const FunctionPlan& plan) {
  const Instruction& probed = plan.enter.instruction;
  const uint64_t address = stopped.general.rip - (call.entry.value() - plan.function.address);
  return address == probed.next() || (probed.has_target() && address == probed.target) ||
         probed.flow == Flow::kReturn || probed.flow == Flow::kIndirectJump ||
         probed.flow == Flow::kIndirectCall;
}

VectorRegisters vector_registers_of(const StoppedThread& stopped) {
  VectorRegisters registers{.mxcsr = stopped.floating.mxcsr};
  std::memcpy(registers.xmm.data(), stopped.floating.xmm_space, sizeof registers.xmm);
  return registers;
}

// Those with the smallest keys are the ones that the recording will keep, and slow calls come
// first. But one that touched many fresh pages would take a round trip for each.
uint32_t place_in_backlog(const Sample& sample) {
  constexpr uint32_t kManyFaults = 256;
  if (!sample.slow) return sample.key;
  const mf_timeline_event& event = sample.slow->event;
  const uint32_t faults =
      event.timeline.totals.counts[MF_PAGE_FAULT] - event.before.counts[MF_PAGE_FAULT];
  return event.is_followed != 0 && faults > kManyFaults ? UINT32_MAX : 0;
}

}  // namespace

Capture::Capture(const BpfCollector& collector, const ProcessTable& processes,
                 const std::vector<FunctionPlan>& plans, HoldSettings hold, Widening widening,
                 SpareTime& spare_time)
    : processes_(processes),
      plans_(plans),
      hold_(std::move(hold)),
      widening_(widening),
      finish_limit_ns_(finish_limit_ns(widening)),
      spare_time_(spare_time),
      reader_(collector),
      holder_(hold_.tracer != nullptr ? std::make_optional<Holder>(*hold_.tracer, collector)
                                      : std::nullopt),
      worker_([this](const std::stop_token& stop) { serve(stop); }) {}

void Capture::set_cpus(const CpuSet& cpus) {
  const std::scoped_lock lock(mutex_);
  new_cpus_ = cpus;
}

void Capture::read_ahead() {
  const std::unique_lock lock(reading_, std::try_to_lock);
  if (lock && !reader_.is_full()) reader_.read(0);
}

std::vector<CapturedCall> Capture::take_calls() {
  worker_.rethrow_failure();
  const std::scoped_lock lock(mutex_);
  queued_pages_ = 0;
  taken_.notify_all();
  return std::exchange(calls_, {});
}

std::vector<mf_return_site> Capture::take_return_sites() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(return_sites_, {});
}

std::string Capture::hold_obstacle() {
  const std::scoped_lock lock(mutex_);
  return hold_obstacle_;
}

ShadowRunner* Capture::runner_for(uint32_t number) {
  auto process = processes_.find(number);
  auto found = runners_.find(number);
  // With -a, a number is a PID, which can come round again.
  if (process && (found == runners_.end() ||
                  (found->second.shadow.process().has_exited() && !process->has_exited()))) {
    const int64_t long_ago_ns = monotonic_ns() - kSecond;
    std::erase_if(runners_, [&](const auto& each) {
      return each.second.used_ns < long_ago_ns && each.second.shadow.process().has_exited();
    });
    found = runners_.insert_or_assign(number, Runner{ShadowRunner(std::move(process), widening_)})
                .first;
  }
  if (found == runners_.end()) return nullptr;
  const bool was_resting = std::exchange(found->second.used_ns, monotonic_ns()) == 0;
  const auto is_active = [](const auto& each) { return each.second.used_ns != 0; };
  if (was_resting && std::ranges::count_if(runners_, is_active) > kMaxActiveRunners) {
    Runner& idlest = std::ranges::min_element(runners_, {}, [&](const auto& each) {
                       return is_active(each) ? each.second.used_ns : INT64_MAX;
                     })->second;
    idlest.shadow.rest();
    idlest.used_ns = 0;
  }
  return &found->second.shadow;
}

void Capture::hold(const std::vector<mf_ticket_event>& tickets, const std::stop_token& stop) {
  // The smallest key is the one that the recording is likeliest to keep.
  const mf_ticket_event& ticket = *std::ranges::min_element(tickets, {}, &mf_ticket_event::key);
  ShadowRunner* runner = runner_for(ticket.process);
  if (runner == nullptr) return;
  const FunctionPlan& plan = plans_[ticket.header.function];
  const ScopedUrgency urgency;
  runner->prepare(Address(ticket.entry));
  bool is_exact = false;
  const auto while_held = [&](uint64_t id, const StoppedThread& stopped) {
    reader_.read(0);
    Sample* sample = reader_.find(id);
    is_exact = sample != nullptr && is_stopped_at_entry(stopped, sample->call, plan);
    if (!is_exact) return;
    sample->call.vector_registers = vector_registers_of(stopped);
    if (plan.is_held_late) sample->call.entry = Address(stopped.general.rip);
    // The tracer's word is not enough: if it wakes late, it takes our giving up for being done.
    is_exact = runner->fetch_pages(*sample, hold_.max_pause_ns);
  };
  const auto give_up = [&] { return stop.stop_requested() || deadline_ns_ != 0; };
  const Holder::Result result = holder_->hold(ticket, runner->process(), give_up, while_held);
  reader_.read(0);
  if (Sample* sample = reader_.find(result.sample)) {
    const int64_t pause_ns = std::max<int64_t>(result.release.time_ns - sample->entered_ns, 0);
    sample->was_held_throughout = is_exact && result.release.was_in_time;
    sample->call.pause_ns = pause_ns;
    hold_.charge(pause_ns);
    next_hold_ns_ =
        sample->entered_ns + static_cast<int64_t>(static_cast<double>(pause_ns) / hold_.time_share);
  }
  const std::scoped_lock lock(mutex_);
  hold_obstacle_ = holder_->obstacle();
}

CapturedCall Capture::capture(Sample sample, bool is_behind) {
  const int64_t began_ns = monotonic_ns();
  const FunctionPlan& plan = plans_[sample.function];
  Call& call = sample.call;
  ShadowRunner* runner = runner_for(sample.process);
  if (runner != nullptr && plan.function.signature) runner->fetch_constants(sample);
  if (plan.capture == CaptureMode::kNone) {
    call.verdict = {Status::kNotCaptured, "it was recorded with --capture none"};
    call.registers = {};
    call.returned = {};
  } else if (plan.capture == CaptureMode::kArgs) {
    call.verdict = {Status::kNotCaptured, "only its arguments were recorded"};
    clear_other_registers(call, plan.function);
  } else if (runner == nullptr || is_behind) {
    call.verdict = {Status::kNotCaptured, is_behind ? "the recorder fell behind" : kProgramEnded};
    call.pages.clear();
  } else {
    const auto run = [&] { runner->run(plan.function, sample); };
    // A hold must find this thread ready, and at the end there is no time to wait.
    holder_ || deadline_ns_ != 0 ? run() : spare_time_.run(run);
  }
  // Once it is let go, it is only as good as a live capture of a call that changes nothing.
  if (call.origin == Origin::kHeld && !sample.was_held_throughout &&
      (call.verdict.status != Status::kVerified || call.verdict.wrote_long_lived ||
       !call.vector_registers)) {
    call.verdict = {Status::kNotCaptured,
                    call.vector_registers
                        ? fmt::format("it was let go at --max-pause {}",
                                      format_duration(static_cast<double>(hold_.max_pause_ns)))
                        : "its thread did not stop at the entry"};
  }
  // Before trimming, so that what BPF copied at the entry is kept for the extra pages too.
  if (widening_ && can_be_timed(call.verdict.status)) {
    // The last second is for the touched pages of the calls that still wait.
    if (deadline_ns_ != 0 && monotonic_ns() > deadline_ns_ - kSecond) {
      sample.widening_cuts = {WideningCut::kBehind};
    } else {
      runner->widen(sample);
    }
  }
  trim_buffers(sample, plan);
  if (!can_be_timed(call.verdict.status)) call.pages.clear();
  CapturedCall captured{std::move(sample)};
  if (runner != nullptr) {
    captured.space = runner->space();
    captured.new_mappings = runner->take_used_mappings();
  }
  captured.shadow_ns = monotonic_ns() - began_ns;
  return captured;
}

void Capture::hand_over(CapturedCall captured, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  taken_.wait(lock, stop, [&] { return queued_pages_ < kMaxQueuedPages; });
  queued_pages_ += 1 + captured.sample.call.pages.size();
  calls_.push_back(std::move(captured));
}

void Capture::read(Backlog& backlog, int timeout_ms, const std::stop_token& stop) {
  const std::scoped_lock reading(reading_);
  reader_.read(timeout_ms);
  const std::vector<mf_ticket_event> tickets = reader_.take_tickets();
  if (!tickets.empty() && backlog.empty() && deadline_ns_ == 0 && monotonic_ns() >= next_hold_ns_)
    hold(tickets, stop);
  for (Sample& sample : reader_.take_samples()) {
    const uint32_t place = place_in_backlog(sample);
    backlog.emplace(place, std::move(sample));
  }
  const std::scoped_lock lock(mutex_);
  for (const mf_return_site& site : reader_.take_return_sites()) return_sites_.push_back(site);
  // A held thread's own CPU is the best place to be.
  if (const auto cpus = std::exchange(new_cpus_, std::nullopt); cpus && !holder_)
    try_set_affinity(0, *cpus);
}

void Capture::serve(const std::stop_token& stop) {
  Backlog backlog;
  while (!stop.stop_requested()) {
    const int64_t deadline_ns = deadline_ns_;
    read(backlog, backlog.empty() && deadline_ns == 0 ? kIdleWaitMs : 0, stop);
    while (backlog.size() > kMaxBacklog) {
      hand_over(capture(std::move(backlog.extract(std::prev(backlog.end())).mapped()), true), stop);
    }
    if (!backlog.empty()) {
      const bool is_behind = deadline_ns != 0 && monotonic_ns() > deadline_ns;
      CapturedCall captured =
          capture(std::move(backlog.extract(backlog.begin()).mapped()), is_behind);
      captured.backlog = backlog.size();
      hand_over(std::move(captured), stop);
    } else if (deadline_ns != 0) {
      break;
    }
  }
  // Here, because runners die with the thread that started them.
  runners_.clear();
  finished_ = true;
}

}  // namespace microflow
