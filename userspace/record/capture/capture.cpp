#include "record/capture/capture.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/units.h"
#include "record/capture/sample_trim.h"
#include "recording/merge/strip.h"

namespace microflow {
namespace {

constexpr const char* kFellBehind = "the recorder fell behind";
constexpr const char* kNotRun = "it was not run, because runs are slow where a call ";
constexpr int kIdleWaitMs = 20;
constexpr size_t kMaxBacklog = 2048;
constexpr size_t kMaxQueuedPages = 4096;

// Each runner is a process with its own copy of the target's code.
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

// A held thread should stop right after the probed instruction. If it stopped anywhere else, the
// call has run on and may have changed its memory.
bool is_stopped_at_entry(const StoppedThread& stopped, const Call& call, const FunctionPlan& plan) {
  // A stub's thread stops right after the doorbell, where the call has not begun.
  if (plan.is_patched()) return true;
  const Instruction& probed = plan.enter.instruction;
  const uint64_t address = stopped.general.rip - (call.entry.value() - plan.function.address);
  return address == probed.next() || (probed.has_target() && address == probed.target) ||
         probed.flow == Flow::kReturn || probed.flow == Flow::kIndirectJump ||
         probed.flow == Flow::kIndirectCall;
}

VectorRegisters vector_registers_of(const StoppedThread& stopped) {
  VectorRegisters registers{.mxcsr = stopped.wide.legacy.mxcsr};
  std::copy_n(stopped.wide.legacy.xmm.begin(), registers.xmm.size(), registers.xmm.begin());
  return registers;
}

void add_pass(Sample& sample, const FunctionPlan& plan) {
  sample.pass.region = plan.function.region;
  if (sample.pass.region && plan.is_replayed())
    sample.call.pass = std::make_shared<const RegionPass>(sample.pass);
}

// The time for which the thread could not run. Time in the kernel is its own, even if it blocked.
int64_t pause_of(const Sample& sample, const Tracer::Release& release) {
  int64_t kernel_ns = sample.system_calls.empty() ? release.running_ns : 0;
  for (const SeenSystemCall& call : sample.system_calls) kernel_ns += call.kernel_ns;
  return std::max<int64_t>(release.first_stop_end_ns - sample.entered_ns, 0) +
         release.system_call_ns - std::min(kernel_ns, release.running_ns);
}

// Only the names, results and times are kept for a call that cannot be replayed.
std::shared_ptr<const Tape> without_data(Tape tape) {
  for (SystemCall& call : tape.system_calls) call.regions = call.updates = {};
  return std::make_shared<const Tape>(std::move(tape));
}

// Lower places run first. Samples go by key, because the recording keeps the smallest keys. Slow
// calls go to the front, except those with many page faults: each of their pages would cost a round
// trip to the runner.
uint32_t place_in_backlog(const Sample& sample) {
  constexpr uint32_t kManyFaults = 256;
  if (sample.held) return 0;
  if (!sample.slow) return sample.key;
  return sample.page_faults > kManyFaults ? UINT32_MAX : 0;
}

}  // namespace

Capture::Capture(SampleSource& samples, const ProcessTable& processes,
                 const std::vector<FunctionPlan>& plans, HoldSettings hold, Widening widening,
                 SpareTime& spare_time)
    : processes_(processes),
      plans_(plans),
      hold_(std::move(hold)),
      widening_(widening),
      finish_limit_ns_(finish_limit_ns(widening)),
      spare_time_(spare_time),
      samples_(samples),
      holder_(hold_.tracer != nullptr ? std::make_optional<Holder>(*hold_.tracer, samples)
                                      : std::nullopt),
      functions_(plans.size()),
      worker_([this](const std::stop_token& stop) { serve(stop); }) {}

void Capture::set_cpus(const CpuSet& cpus) {
  const std::scoped_lock lock(mutex_);
  new_cpus_ = cpus;
}

void Capture::read_ahead() {
  const std::unique_lock lock(reading_, std::try_to_lock);
  if (lock && !samples_.is_full()) samples_.read(0);
}

std::vector<CapturedCall> Capture::take_calls() {
  worker_.rethrow_failure();
  const std::scoped_lock lock(mutex_);
  queued_pages_ = 0;
  taken_.notify_all();
  return std::exchange(calls_, {});
}

std::string Capture::hold_obstacle() {
  const std::scoped_lock lock(mutex_);
  return hold_obstacle_;
}

std::set<size_t> Capture::given_up_functions() {
  const std::scoped_lock lock(mutex_);
  return given_up_;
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

bool Capture::has_hold_credit() {
  // Holds can only be made while the probes are in, so the credit of a gap must be saved up.
  const double most_ns = std::min<double>(hold_.time_share * kSecond / 2, 25 * kMillisecond);
  const int64_t now_ns = monotonic_ns();
  const auto elapsed_ns = static_cast<double>(now_ns - std::exchange(credited_ns_, now_ns));
  hold_credit_ns_ = std::min(most_ns, hold_credit_ns_ + hold_.time_share * elapsed_ns);
  return hold_credit_ns_ > 0;
}

void Capture::use_idle_time(const std::stop_token& stop) {
  if (!holder_ || deadline_ns_ != 0 || !has_hold_credit()) return;
  for (size_t step = 1; step <= functions_.size(); ++step) {
    FunctionState& function = functions_[(last_held_function_ + step) % functions_.size()];
    if (!function.is_held || !function.slow_ticket || monotonic_ns() < next_slow_hold_ns_) continue;
    function.slow_ticket->resemblance = function.predictor.resemblance();
    if (function.slow_ticket->resemblance.empty()) continue;
    const int64_t began_ns = monotonic_ns();
    hold(*function.slow_ticket, stop);
    // Sampled calls get a fifth of the time.
    next_slow_hold_ns_ = monotonic_ns() + (monotonic_ns() - began_ns) / 4;
    return;
  }
  if (const auto& last = functions_[last_held_function_].last_ticket) {
    if (ShadowRunner* runner = runner_for(last->process)) runner->prepare(*last);
  }
  samples_.ask_for_ticket();
}

void Capture::hold(const HoldTicket& ticket, const std::stop_token& stop) {
  ShadowRunner* runner = runner_for(ticket.process);
  if (runner == nullptr) return;
  const FunctionPlan& plan = plans_[ticket.function];
  last_held_function_ = ticket.function;
  runner->prepare(ticket);
  const ScopedUrgency urgency;
  // The helper and the runner come to this CPU.
  const ScopedPin pin(::sched_getcpu());
  runner->look_ahead();
  HeldState held;
  const auto while_held = [&](uint64_t id, HeldThread& thread) {
    samples_.read(0);
    Sample* sample = samples_.find(id);
    if (sample == nullptr || !is_stopped_at_entry(thread.stopped(), sample->call, plan)) return;
    sample->call.vector_registers = vector_registers_of(thread.stopped());
    sample->pass.wide = thread.stopped().wide;
    add_pass(*sample, plan);
    if (plan.is_held_late) sample->call.entry = Address(thread.stopped().general.rip);
    // A copy, since the sample moves if the call returns.
    held = runner->fetch_pages(Call(sample->call), thread, hold_.max_pause_ns);
    held.interruption = thread.interruption();
  };
  const auto give_up = [&] { return stop.stop_requested() || deadline_ns_ != 0; };
  const Holder::Result result = holder_->hold(ticket, runner->process(), give_up, while_held);
  runner->relax();
  samples_.read(0);
  if (Sample* sample = samples_.find(result.sample)) {
    held.was_in_time = result.release.was_in_time;
    held.was_let_go = result.release.was_let_go;
    if (result.release.was_signalled) held.interruption = kSignalledInCall;
    held.max_pause_ns = hold_.max_pause_ns;
    held.resembles_slow_calls = !ticket.resemblance.empty();
    sample->held = std::move(held);
    const int64_t pause_ns = sample->call.pause_ns.emplace(pause_of(*sample, result.release));
    hold_.charge(pause_ns);
    hold_credit_ns_ -= static_cast<double>(pause_ns);
  }
  const std::scoped_lock lock(mutex_);
  hold_obstacle_ = holder_->obstacle();
}

bool Capture::admit(Sample& sample) {
  FunctionState& function = functions_[sample.function];
  const FunctionPlan& plan = plans_[sample.function];
  Call& call = sample.call;
  // Its signal came, but the trace had ended by then.
  if (!call.is_live() && !sample.held) sample.held.emplace();
  if (!hold_.watches_tails || !plan.may_hold()) return true;
  if (sample.held && sample.held->resembles_slow_calls) {
    const int64_t latency_ns = sample.returned_ns - sample.entered_ns - call.pause_ns.value_or(0);
    if (latency_ns >= samples_.slow_call_threshold_ns(sample.function)) {
      call.origin = Origin::kTail;
      call.raw_latency_ns = latency_ns;
    }
    // A held call that is slow would only confirm what it was chosen for.
    if (call.origin != Origin::kTail) function.predictor.add(sample, plan, false);
    return call.origin == Origin::kTail;
  }
  function.predictor.add(sample, plan, sample.slow != nullptr);
  if (sample.slow)
    function.slow_ticket = {sample.function, sample.process, call.thread.id, call.entry, 0,
                            kSampleKeyRange};
  return true;
}

bool Capture::review(const Sample& sample) {
  // The first holds have no pages predicted. They are kept only if they happen to succeed.
  constexpr int kLearningHolds = 6;
  FunctionState& function = functions_[sample.function];
  const Verdict& verdict = sample.call.verdict;
  if (verdict.detail != kFellBehind && !verdict.detail.starts_with(kNotRun))
    function.limit = verdict.detail.find("the limit of") != std::string::npos ? verdict.detail : "";
  if (sample.held) {
    const bool is_learning =
        function.holds.at(sample.held->resembles_slow_calls ? 1 : 0)++ < kLearningHolds;
    return !is_learning || !sample.held->was_let_go;
  }
  if (function.is_held) return true;
  function.chooser.add(sample);
  const FunctionPlan& plan = plans_[sample.function];
  if (plan.may_hold() && function.chooser.needs_holding()) {
    function.is_held = true;
    samples_.start_holding(sample.function);
  } else if (hold_.has_budget && plan.is_replayed() && function.chooser.is_live_capture_futile()) {
    function.is_given_up = true;
    samples_.stop_sampling(sample.function);
    const std::scoped_lock lock(mutex_);
    given_up_.insert(sample.function);
  }
  return true;
}

CapturedCall Capture::capture(Sample sample, bool is_behind) {
  const int64_t began_ns = monotonic_ns();
  const FunctionPlan& plan = plans_[sample.function];
  Call& call = sample.call;
  add_pass(sample, plan);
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
    call.verdict = {Status::kNotCaptured, is_behind ? kFellBehind : kProgramEnded};
    if (const std::string& limit = functions_[sample.function].limit; is_behind && !limit.empty())
      call.verdict.detail = kNotRun + limit;
    call.pages.clear();
  } else {
    const auto run = [&] { runner->run(plan, sample); };
    // The run is at normal priority if holds are on, because a hold must find this thread ready,
    // and at the end of the recording, when there is no time to wait for an idle CPU.
    functions_[sample.function].is_held || deadline_ns_ != 0
        ? run()
        : spare_time_.run(run, runner->partner());
  }
  // Widen before trimming, so that what BPF copied at the entry is kept for the extra pages too.
  if (widening_ && can_be_timed(call.verdict.status)) {
    // The last second before the deadline is reserved for the ordinary pages of waiting calls.
    if (deadline_ns_ != 0 && monotonic_ns() > deadline_ns_ - kSecond) {
      sample.widening_cuts = {WideningCut::kBehind};
    } else {
      runner->widen(sample);
    }
  }
  trim_buffers(sample, plan);
  if (!can_be_timed(call.verdict.status)) {
    call.pages.clear();
    call.pass.reset();
    if (call.tape) call.tape = without_data(*call.tape);
  }
  CapturedCall captured{std::move(sample)};
  if (runner != nullptr) {
    captured.space = runner->space();
    captured.new_mappings = runner->end_call();
    runner_cpu_ns_ += captured.cpu_ns = runner->take_cpu_ns();
  }
  const int64_t thread_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  captured.cpu_ns += thread_cpu_ns - std::exchange(thread_cpu_ns_, thread_cpu_ns);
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
  if (backlog.empty()) use_idle_time(stop);
  samples_.read(timeout_ms);
  if (const auto ticket = samples_.take_ticket(); ticket && deadline_ns_ == 0)
    hold(functions_[ticket->function].last_ticket.emplace(*ticket), stop);
  for (Sample& sample : samples_.take_samples()) {
    const uint32_t place = place_in_backlog(sample);
    if (admit(sample)) backlog.emplace(place, std::move(sample));
  }
  // Live samples of a function that is now held, or that has been given up, are of no use.
  const auto is_useless = [&](const Sample& sample) {
    const FunctionState& function = functions_[sample.function];
    return sample.call.is_live() && !sample.slow && (function.is_held || function.is_given_up);
  };
  while (!backlog.empty() && is_useless(backlog.begin()->second)) backlog.erase(backlog.begin());
  const std::scoped_lock lock(mutex_);
  // With holds, this thread is not moved off the target's CPUs: a held thread leaves its CPU free.
  if (const auto cpus = std::exchange(new_cpus_, std::nullopt); cpus && !holder_)
    try_set_affinity(0, *cpus);
}

void Capture::serve(const std::stop_token& stop) {
  for (size_t index = 0; index < plans_.size(); ++index)
    functions_[index].is_held = plans_[index].capture == CaptureMode::kHold;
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
      captured.is_discarded = !review(captured.sample);
      hand_over(std::move(captured), stop);
    } else if (deadline_ns != 0) {
      break;
    }
  }
  // The runners are destroyed here, because they die with the thread that started them.
  runners_.clear();
  finished_ = true;
}

}  // namespace microflow
