#include "record/session.h"

#include <sched.h>

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "recording/recording.h"

namespace microflow {
namespace {

constexpr int64_t kTickNs = 10 * kMillisecond;
constexpr int64_t kWatchPeriodNs = 50 * kMillisecond;
// A reader that has the file locked for longer than this is worth telling the user about.
constexpr int64_t kSlowReaderNs = 2 * kSecond;

Run describe_run(const RecordOptions& options, const Process* target) {
  Run run;
  run.kind = "record";
  run.host = this_host();
  // Not its arguments, which may hold secrets.
  run.command = target != nullptr ? target->name() : "all processes";
  run.budget = options.limits.budget;
  run.capture = options.capture;
  run.labels = options.labels;
  return run;
}

std::unique_ptr<Recording> original_of(const RecordOptions& options) {
  return options.adds_to_output ? std::make_unique<Recording>(options.output) : nullptr;
}

FileStorage storage_of(const RecordOptions& options) {
  const int page_size = options.capture < CaptureMode::kLive ? kSmallDatabasePageSize
                        : options.is_continuous              ? 4 * kSmallDatabasePageSize
                                                             : kDatabasePageSize;
  return {page_size, options.room_for_shared_objects};
}

// The rate limit is twice what would fill the sample, so that it fills even if the load comes and
// goes.
Sampler make_sampler(const RecordOptions& options) {
  const size_t capacity = options.capture == CaptureMode::kNone ? 0 : options.captures;
  const double seconds = static_cast<double>(options.duration_ns.value_or(2 * kSecond)) / kSecond;
  // Under a budget the minimum rate is low, so that a long recording uses little CPU.
  return {capacity, std::max(options.limits.budget ? 5.0 : 200.0,
                             2 * static_cast<double>(capacity) / seconds)};
}

// Holds get two thirds of the budget, so that some is left for timing calls, and at most a quarter
// of a thread's time.
double hold_share(const Limits& limits) {
  return std::min(limits.budget.value_or(1) * 2 / 3, 0.25);
}

}  // namespace

Session::Session(const RecordOptions& options, UprobeMethod method,
                 std::shared_ptr<const Process> target, ObjectCache& objects,
                 std::vector<FunctionPlan> plans, PatchSet& patches, Tracer* tracer,
                 Progress& progress)
    : options_(options),
      progress_(progress),
      target_(std::move(target)),
      objects_(objects),
      plans_(std::move(plans)),
      sink_(options.output, original_of(options).get(), spare_time_, storage_of(options)),
      run_(sink_.writer().add_run(describe_run(options, target_.get()))),
      backend_(options, method, target_, plans_, patches, objects, tracer, progress),
      store_(sink_, run_, plans_, make_sampler(options)),
      capture_(backend_.samples(), backend_.processes(), plans_,
               {tracer, options.max_pause_ns, hold_share(options.limits),
                [this](int64_t ns) { held_ns_ += ns; }, options.limits.budget.has_value(),
                options.tails.trigger.has_value()},
               options.widening, spare_time_),
      governor_(
          options.limits, backend_, [this] { return take_other_cost_ns(); },
          [this](bool is_probed) {
            if (profiler_) profiler_->set_probed(is_probed);
            if (tails_) tails_->set_probed(is_probed);
          }) {
  if (options.tails.trigger) tails_.emplace(options, plans_, backend_, store_, objects, progress);
  sink_.writer().commit();
}

// The sink's jobs use the store, so its thread has to end first.
Session::~Session() {
  governor_.abandon();
  sink_.abandon();
}

void Session::start(const std::function<void()>& on_live) {
  backend_.add_processes();
  const auto hazard = backend_.find_hazard();
  if (hazard && hazard->tracer == 0) backend_.give_up_uretprobes();
  if (!hazard || hazard->tracer == 0) backend_.foreign_probes().look_before_attaching();
  backend_.stop_command_at_exit();
  steer();
  tend_patches();
  start_profile();
  began_ns_ = interval_began_ns_ = governor_.start();
  if (target_ && target_->has_exited()) fail("process {} has exited", target_->pid());
  sink_.writer().set_start(run_, clock_ns(CLOCK_REALTIME) - (monotonic_ns() - began_ns_));
  sink_.start();
  watch_processes();
  announce();
  on_live();
}

void Session::announce() {
  double least = std::numeric_limits<double>::max();
  double most = 0;
  for (const FunctionPlan& plan : plans_) {
    least = std::min(least, plan.function.overhead_ns.value());
    most = std::max(most, plan.function.overhead_ns.value());
  }
  const auto budget = options_.limits.budget;
  progress_.note(fmt::format(
      "{} {} in {}; probes add about {} to each probed call, {}",
      is_paused_ ? "waiting to attach to" : "attached to",
      plans_.size() == 1 ? plans_.front().function.name : count_of(plans_.size(), "function"),
      target_ ? fmt::format("{} (PID {})", target_->name(), target_->pid()) : "all processes",
      least == most ? format_duration(most)
                    : format_duration(least) + " to " + format_duration(most),
      budget ? fmt::format("within a budget of {}", format_percentage(*budget))
             : "with no budget"));
}

// Short runs need enough intervals to resample, and long ones a file of modest size.
int64_t Session::interval_length_ns() const {
  if (options_.is_continuous) return kSecond;
  const int64_t elapsed = interval_began_ns_ - began_ns_;
  if (elapsed < 10 * kSecond) return kSecond / 4;
  return elapsed < 600 * kSecond ? kSecond : 10 * kSecond;
}

Session::Ending Session::run(StopSignals& signals, const std::function<bool()>& goes_on) {
  signals_ = &signals;
  // Each wake-up costs tens of microseconds on a virtual machine, and only captures need haste.
  const int64_t tick_ns = options_.capture < CaptureMode::kLive && options_.limits.budget &&
                                  options_.probes == ProbeMethod::kKernel
                              ? 4 * kTickNs
                              : kTickNs;
  while (true) {
    const int64_t left_ns =
        options_.duration_ns ? began_ns_ + *options_.duration_ns - monotonic_ns() : tick_ns;
    if (left_ns <= 0 || !goes_on()) return Ending::kTime;
    const auto event = signals.wait(std::min(tick_ns, left_ns), target_ ? target_->exit_fd() : -1);
    if (event == StopSignals::Event::kStop) return Ending::kSignal;
    if (event == StopSignals::Event::kOtherFd || backend_.is_command_stopped())
      return Ending::kTargetExited;
    if (event == StopSignals::Event::kSuspend) suspend();
    tick();
  }
}

void Session::add_processes(const std::vector<pid_t>& pids) {
  const bool was_paused = is_paused_;
  for (const pid_t pid : pids) {
    auto process = Process::try_open(pid);
    if (!process || !backend_.would_add(*process)) continue;
    if (!is_paused_) pause();
    backend_.add_process(std::move(process));
  }
  if (is_paused_ && !was_paused) resume_if_safe();
}

// Handles Ctrl-Z. The probes come out first, or the target would pay for every call for as long as
// we are stopped.
void Session::suspend() {
  if (!is_paused_) pause();
  sink_.wait_for_jobs();
  StopSignals::suspend();
  resume_if_safe();
}

void Session::pause() {
  const Stretch rest = governor_.stop();
  is_paused_ = true;
  if (profiler_) profiler_->stop();
  if (tails_) tails_->set_paused(true);
  if (const auto stretch = governor_.take_stretch()) store_stretch(*stretch);
  store_stretch(rest);
  backend_.await_removal();
}

void Session::resume_if_safe() {
  const auto hazard = backend_.find_hazard();
  if (hazard && hazard->tracer != 0) {
    // The probe on _exit() is a breakpoint too, so it must go. But a command that has already
    // stopped there stays stopped until we have finished.
    if (!backend_.is_command_stopped()) backend_.release_command();
    return tell_of_tracer(*hazard);
  }
  if (hazard) backend_.give_up_uretprobes();
  if (target_ && target_->has_exited()) return;
  backend_.stop_command_at_exit();
  if (tails_) tails_->set_paused(false);
  store_pause(governor_.start());
  is_paused_ = false;
  if (hazard) {
    progress_.note(
        "the target now has a signal handler, so uretprobes have given way to slower probes");
  }
  if (std::exchange(last_tracer_, 0) != 0)
    progress_.note("the tracer has gone, so the recording goes on");
}

void Session::store_interval(const Interval& interval) {
  sink_.post(
      [run = run_, interval](RecordingWriter& writer) { writer.add_interval(run, interval); });
}

// A pause is stored as an interval of its own, so that no calls are estimated for it.
void Session::store_pause(int64_t until_ns) {
  store_interval({interval_began_ns_ - began_ns_, until_ns - interval_began_ns_});
  interval_began_ns_ = until_ns;
}

void Session::watch_processes() {
  const auto hazard = is_paused_ ? std::nullopt : governor_.hazard();
  if (hazard) {
    pause();
    if (hazard->tracer != 0) tell_of_tracer(*hazard);
  } else if (monotonic_ns() - watched_ns_ < kWatchPeriodNs) {
    return;
  }
  watched_ns_ = monotonic_ns();
  backend_.forget_ended_processes();
  if (is_paused_) resume_if_safe();
}

void Session::tell_of_tracer(const ProbeHazard& hazard) {
  if (std::exchange(last_tracer_, hazard.tracer) != hazard.tracer)
    notes_.tell_of_tracer(hazard.tracer, hazard.process);
}

void Session::tend_patches() {
  for (const size_t index : backend_.tend_patches(progress_)) notes_.tell_of_unseen_returns(index);
}

int64_t Session::take_other_cost_ns() {
  return held_ns_.exchange(0) + backend_.calibrator().take_stolen_ns() +
         (profiler_ ? profiler_->take_cost_ns() : 0);
}

void Session::start_profile() {
  // A timer cannot tell the calls that --when selects from the others.
  if (!options_.takes_profile || !plans_.front().is_replayed() || !options_.when.empty()) return;
  try {
    profiler_.emplace(options_, plans_, backend_.processes(), objects_);
    is_profiling_ = true;
  } catch (const Error& error) {
    give_up_profile(error);
  }
}

void Session::give_up_profile(const Error& error) {
  is_profiling_ = false;
  notes_.tell_of_missing_profile(error);
}

void Session::tend_profile(const CpuSet& active) {
  if (!profiler_) return;
  profiler_->drain();
  try {
    profiler_->follow(is_profiling_ ? active : CpuSet());
  } catch (const Error& error) {
    give_up_profile(error);
  }
}

void Session::tell_of_missing_calls() {
  std::vector<size_t> unheld;
  for (size_t index = 0; index < plans_.size(); ++index) {
    // A function that was not called at all has a diagnosis of its own.
    if (options_.capture == CaptureMode::kHold && !sampled_functions_.contains(index) &&
        backend_.samples().entries(index) > 0)
      unheld.push_back(index);
  }
  notes_.tell_why_nothing_was_held(unheld, capture_.hold_obstacle());
  for (const size_t index : capture_.given_up_functions()) {
    if (options_.capture != CaptureMode::kAuto) notes_.tell_of_given_up_function(index);
  }
  if (allowance_.was_host_busy() && options_.capture != CaptureMode::kNone && store_.kept() > 0 &&
      store_.kept() < options_.captures)
    progress_.note(
        "the host had no idle CPU, so few calls were captured; record for longer, or raise "
        "--budget");
}

void Session::store_captured_calls() {
  if (sink_.is_full()) return;
  for (CapturedCall& captured : capture_.take_calls()) {
    if (captured.sample.call.origin == Origin::kTail) {
      spare_time_.run([&] { tails_->add(std::move(captured), began_ns_); });
    } else {
      sampled_functions_.insert(captured.sample.function);
      store_.add(std::move(captured), began_ns_);
    }
  }
}

int64_t Session::cpu_used_ns() const {
  return clock_ns(CLOCK_PROCESS_CPUTIME_ID) + capture_.runner_cpu_ns();
}

void Session::steer() {
  const int64_t now_ns = monotonic_ns();
  const int64_t used_ns = cpu_used_ns();
  allowance_.spend(now_ns - std::exchange(steered_ns_, now_ns),
                   used_ns - std::exchange(cpu_spent_ns_, used_ns));
  if (auto idle = idle_meter_.take_shares()) {
    // The target's own CPUs may be idle only because the recorder holds up its clients.
    double share = 0;
    for (const int cpu : free_cpus_) share = std::max(share, (*idle)[cpu]);
    for (const int cpu : free_cpus_.empty() ? allowed_cpus_ : CpuSet())
      share += (*idle)[cpu] / static_cast<double>(allowed_cpus_.size());
    double any_share = 0;
    for (const int cpu : allowed_cpus_) any_share = std::max(any_share, (*idle)[cpu]);
    allowance_.observe(share, any_share);
  }
  store_.steer(backend_.samples(), allowance_.share());
}

void Session::tick() {
  const CpuSet active = backend_.take_active_cpus();
  backend_.calibrator().request(active, usage_.probed_ns < usage_.duration_ns / 4);
  const size_t known = busy_cpus_.size();
  busy_cpus_.insert(active.begin(), active.end());
  if (busy_cpus_.size() > known) keep_out_of_the_way();

  backend_.probe_return_sites();
  // The change loses a few calls, and without a budget the user wants every one.
  if (!is_paused_ && options_.limits.budget && backend_.has_distorting_probes()) {
    pause();
    backend_.drop_distorting_probes();
    resume_if_safe();
  }
  if (tails_) {
    tails_->tick(began_ns_);
    capture_.read_ahead();
  }
  store_captured_calls();
  steer();
  tend_patches();
  tend_profile(active);

  const int64_t now_ns = monotonic_ns();
  watch_processes();
  if (!is_paused_) backend_.foreign_probes().look_if_due();
  if (const auto note = backend_.foreign_probes().take_note()) notes_.tell_of_foreign_probes(*note);
  if (const auto stretch = governor_.take_stretch()) {
    store_stretch(*stretch);
    busy_cpus_.clear();
  } else if (!is_paused_ && now_ns - interval_began_ns_ >= interval_length_ns() &&
             !std::exchange(awaits_stretch_, true)) {
    governor_.request_stretch();
  }
  sink_.flush();
  tell_of_slow_reader();
  progress_.status(status_text() + (tails_ ? tails_->status_rows() : ""));
}

std::string Session::status_text() const {
  if (is_paused_) return fmt::format("paused until process {} stops tracing", last_tracer_);
  std::string status = fmt::format("recording: {:.1f} s, {} timed, ",
                                   static_cast<double>(monotonic_ns() - began_ns_) / kSecond,
                                   count_of(backend_.completed_calls(), "call"));
  status += tails_ ? format_count(tails_->kept()) + " slow"
                   : fmt::format("{} captured, {} verified", format_count(store_.kept()),
                                 format_count(store_.verified()));
  if (usage_.duration_ns == 0) return status;
  const auto share_of = [&](int64_t ns) {
    return format_percentage(static_cast<double>(ns) / static_cast<double>(usage_.duration_ns));
  };
  if (!tails_ || !options_.limits.budget) return status + ", overhead " + share_of(usage_.cost_ns);
  return status + fmt::format(", watching {} (more with --budget)", share_of(usage_.admitted_ns));
}

// Moves our threads off the CPUs where the target's calls run, whose latencies they would disturb.
void Session::keep_out_of_the_way() {
  free_cpus_ = allowed_cpus_;
  std::erase_if(free_cpus_, [&](int cpu) { return busy_cpus_.contains(cpu); });
  const CpuSet& cpus = free_cpus_.empty() ? allowed_cpus_ : free_cpus_;
  try_set_affinity(0, cpus);
  // Their work is done at idle priority, and on a busy host the only idle time may be the target's.
  const CpuSet& for_work = allowance_.is_host_busy() ? allowed_cpus_ : cpus;
  capture_.set_cpus(for_work);
  governor_.set_cpus(cpus);
  backend_.set_cpus(cpus);
  sink_.set_cpus(for_work);
}

void Session::store_stretch(const Stretch& stretch) {
  const Usage& usage = stretch.usage;
  Interval interval{interval_began_ns_ - began_ns_, usage.duration_ns,
                    std::min(usage.probed_ns, usage.duration_ns), usage.admitted_ns, usage.cost_ns};
  backend_.read_interval(interval, stretch.histogram_set, interval_began_ns_);
  if (tails_) tails_->on_interval(interval);
  store_interval(interval);
  store_.settle(backend_.calibrator(), interval, interval_began_ns_);
  if (profiler_) {
    for (auto& [index, profile] : profiler_->take_profiles()) {
      sink_.post([id = plans_[index].function.id, added = std::move(profile)](
                     RecordingWriter& writer) { writer.add_to_profile(id, added); });
    }
  }
  sink_.commit_soon();
  interval_began_ns_ += usage.duration_ns;
  usage_ += usage;
  awaits_stretch_ = false;
}

void Session::tell_of_slow_reader() {
  if (sink_.blocked_ns() > kSlowReaderNs && !std::exchange(has_told_of_reader_, true)) {
    progress_.note(
        fmt::format("another process has {} locked; recording goes on in memory until it lets go",
                    options_.output));
  }
}

bool Session::wait_for_reader(int64_t since_ns) {
  if (monotonic_ns() - since_ns > kSlowReaderNs && !std::exchange(has_told_of_reader_, true)) {
    progress_.note(fmt::format(
        "the probes are out; waiting for another process to let go of {}. Ctrl-C gives up what has "
        "not been saved",
        options_.output));
  }
  // Signals are ignored until the user has been told of the wait. An earlier one is more likely a
  // repeat of the signal that ended the recording.
  return signals_->wait(kTickNs) != StopSignals::Event::kStop || !has_told_of_reader_;
}

uint64_t Session::finish() {
  if (is_paused_) store_pause(monotonic_ns());
  const std::optional<Stretch> rest = is_paused_ ? std::nullopt : std::optional(governor_.stop());
  if (profiler_) profiler_->stop();
  if (tails_) tails_->set_paused(true);
  progress_.status("finishing");
  capture_.finish();
  for (bool finished = false; !finished; sleep_ns(kMillisecond)) {
    finished = capture_.finished() && !sink_.is_full();
    store_captured_calls();
    sink_.flush();
  }
  if (const auto stretch = governor_.take_stretch()) store_stretch(*stretch);
  rest ? store_stretch(*rest) : store_.settle(backend_.calibrator(), {}, interval_began_ns_);
  store_.reject_other_work();
  tell_of_missing_calls();
  sink_.stop();
  RecordingWriter& writer = sink_.writer();
  // A command that is stopped at its exit must not have to wait for a reader of the file.
  if (!writer.try_commit()) backend_.release_command();
  has_told_of_reader_ = false;
  writer.database().on_locked(
      [this, since_ns = monotonic_ns()] { return wait_for_reader(since_ns); });
  if (tails_) tails_->finish(writer, began_ns_);
  if (const uint64_t count = backend_.children_left_out(); count > 0) {
    progress_.warn(fmt::format("{} not recorded: at most {} are at a time. Use -a for more.",
                               count_of(count, "child process", "es"),
                               ProcessTable::kMaxProcesses));
  }
  for (const WideningCut cut : store_.widening_cuts()) progress_.warn(describe_cut(cut));
  const std::jthread uncalibrating(
      [links = backend_.calibrator().release_links()]() mutable { links.clear(); });
  const std::jthread releasing([this] { backend_.release_command(); });
  return writer.finish(run_);
}

}  // namespace microflow
