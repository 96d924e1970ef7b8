#include "collect/session.h"

#include <sched.h>

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "collect/return_hooks.h"
#include "collect/return_sites.h"

namespace microflow {
namespace {

constexpr int64_t kTickNs = 10 * kMillisecond;
constexpr int64_t kWatchPeriodNs = 50 * kMillisecond;

Run describe_run(const RecordOptions& options, const Process* target) {
  Run run;
  run.kind = "record";
  run.started_unix_ns = clock_ns(CLOCK_REALTIME);
  run.host = this_host();
  // Not its arguments, which may hold secrets.
  run.command = target != nullptr ? target->name() : "all processes";
  run.budget = options.limits.budget;
  run.capture = options.capture;
  run.labels = options.labels;
  return run;
}

// More than the run needs, so that the sample fills even if the load comes and goes.
Sampler make_sampler(const RecordOptions& options) {
  const size_t capacity = options.capture == CaptureMode::kNone ? 0 : options.captures;
  const double seconds = static_cast<double>(options.duration_ns.value_or(2 * kSecond)) / kSecond;
  // Under a budget, a long recording must not take the CPU that a short one needs.
  return {capacity, std::max(options.limits.budget ? 5.0 : 200.0,
                             2 * static_cast<double>(capacity) / seconds)};
}

std::set<FloorKind> floor_kinds(const std::vector<FunctionPlan>& plans) {
  std::set<FloorKind> kinds;
  for (const FunctionPlan& plan : plans) kinds.insert(plan.floor_kind());
  return kinds;
}

BpfExtras choose_extras(const RecordOptions& options, Progress& progress) {
  BpfExtras extras{static_cast<bool>(options.watch_tails)};
  if (options.capture == CaptureMode::kNone || (!options.counters && why_no_pmu())) return extras;
  for (const CounterEvent& event :
       options.counters.value_or(parse_counter_events("cache-misses,branch-misses"))) {
    if (open_perf_event(event.attributes(), -1, ::sched_getcpu())) {
      extras.counters.push_back(event);
    } else {
      progress.warn(
          fmt::format("{} is unavailable: {}", event.name, why_not_countable(event, errno)));
    }
  }
  return extras;
}

// Half of the budget, so that calls are still timed; and never most of a thread's time.
double hold_share(const Limits& limits) { return std::min(limits.budget.value_or(1) / 2, 0.25); }

}  // namespace

Session::Session(const RecordOptions& options, UprobeMethod method,
                 std::shared_ptr<const Process> target, ObjectCache& objects,
                 std::vector<FunctionPlan> plans, Tracer* tracer, Progress& progress)
    : options_(options),
      progress_(progress),
      objects_(objects),
      target_(std::move(target)),
      plans_(std::move(plans)),
      writer_(options.output),
      run_(writer_.add_run(describe_run(options, target_.get()))),
      store_(writer_, run_, plans_, make_sampler(options)),
      collector_(method, plans_.size(), options.ring_size, choose_extras(options, progress)),
      calibrator_(collector_, floor_kinds(plans_)),
      histograms_(collector_, plans_),
      probes_(collector_, processes_, !target_),
      capture_(collector_, processes_, plans_,
               {tracer, options.max_pause_ns, hold_share(options.limits),
                [this](int64_t ns) { held_ns_ += ns; }},
               options.widening, spare_time_),
      governor_(
          options.limits, collector_, probes_, processes_,
          [this] { return held_ns_.exchange(0) + calibrator_.take_stolen_ns(); },
          follows_children()) {
  for (size_t index = 0; index < plans_.size(); ++index) probes_.add_function(index, plans_[index]);
  if (options.watch_tails) {
    tails_ = options.watch_tails({options.output, target_.get(), plans_, collector_, calibrator_,
                                  processes_, objects_, writer_, store_, progress_,
                                  options.limits.budget.has_value()});
  }
  writer_.commit();
}

void Session::add_processes() {
  // Watched first, so that a child is either found below or heard of.
  collector_.watch_forks(target_->pid(), follows_children());
  processes_.add(target_);
  for (const pid_t pid :
       options_.follows_children ? descendants_of(target_->pid()) : std::vector<pid_t>()) {
    auto child = Process::try_open(pid);
    if (!child) continue;
    if (!processes_.add(std::move(child))) {
      fail("process {} has more descendants than the limit of {}; use -a", target_->pid(),
           ProcessTable::kMaxProcesses);
    }
    collector_.watch_forks(pid, true);
  }
}

void Session::start(const std::function<void()>& on_live) {
  if (target_) add_processes();
  if (!options_.target.command.empty() && options_.capture != CaptureMode::kNone) {
    exit_stop_.emplace(collector_, *target_, objects_.mapped_in(*target_));
  }
  store_.steer(collector_);
  watch_processes();
  began_ns_ = interval_began_ns_ = governor_.start();
  if (target_ && target_->has_exited()) fail("process {} has exited", target_->pid());
  writer_.publish();
  announce();
  on_live();
}

void Session::announce() const {
  double least = std::numeric_limits<double>::max();
  double most = 0;
  for (const FunctionPlan& plan : plans_) {
    least = std::min(least, calibrator_.cost_ns(plan.traps_per_call()));
    most = std::max(most, calibrator_.cost_ns(plan.traps_per_call()));
  }
  const auto budget = options_.limits.budget;
  progress_.note(fmt::format(
      "attached to {} in {}; probes add about {} to each probed call, {}",
      plans_.size() == 1 ? plans_.front().function.name : count_of(plans_.size(), "function"),
      target_ ? fmt::format("{} (PID {})", target_->name(), target_->pid()) : "all processes",
      least == most ? format_duration(most)
                    : format_duration(least) + " to " + format_duration(most),
      budget ? fmt::format("within a budget of {}", format_percentage(*budget))
             : "with no budget"));
}

// Short runs need enough intervals to resample, and long ones a file of modest size.
int64_t Session::interval_length_ns() const {
  const int64_t elapsed = interval_began_ns_ - began_ns_;
  if (elapsed < 10 * kSecond) return kSecond / 4;
  return elapsed < 600 * kSecond ? kSecond : 10 * kSecond;
}

Session::Ending Session::run(StopSignals& signals) {
  while (true) {
    const int64_t left_ns =
        options_.duration_ns ? began_ns_ + *options_.duration_ns - monotonic_ns() : kTickNs;
    if (left_ns <= 0) return Ending::kTime;
    const auto event = signals.wait(std::min(kTickNs, left_ns), target_ ? target_->exit_fd() : -1);
    if (event == StopSignals::Event::kStop) return Ending::kSignal;
    if (event == StopSignals::Event::kOtherFd || (exit_stop_ && exit_stop_->is_reached()))
      return Ending::kTargetExited;
    // Stopped in a window, we would leave the target paying for every call.
    if (event == StopSignals::Event::kSuspend) without_probes(StopSignals::suspend);
    tick();
  }
}

void Session::without_probes(const std::function<void()>& action) {
  const Stretch rest = governor_.stop();
  if (const auto stretch = governor_.take_stretch()) store_stretch(*stretch);
  store_stretch(rest);
  governor_.await_removal();
  action();
  const int64_t resumed_ns = governor_.start();
  writer_.add_interval(run_, {interval_began_ns_ - began_ns_, resumed_ns - interval_began_ns_});
  interval_began_ns_ = resumed_ns;
}

void Session::watch_processes() {
  watched_ns_ = monotonic_ns();
  for (const pid_t pid : processes_.remove_exited()) collector_.stop_watching_forks(pid);
  if (std::ranges::none_of(plans_, &FunctionPlan::is_hooked) ||
      std::ranges::all_of(processes_.all(),
                          [](const auto& each) { return tolerates_hooks(*each.second); })) {
    return;
  }
  const auto unhook = [&] {
    probes_.remove_hooks();
    for (size_t index = 0; index < plans_.size(); ++index) {
      plans_[index].is_hooked = false;
      probes_.add_function(index, plans_[index]);
    }
  };
  if (began_ns_ == 0) return unhook();
  without_probes(unhook);
  progress_.note(
      "the target now has a signal handler, so uretprobes have given way to slower probes");
}

void Session::store_captured_calls() {
  std::vector<CapturedCall> calls = capture_.take_calls();
  const auto store = [&] {
    for (CapturedCall& captured : calls) {
      if (captured.sample.slow) {
        tails_->add(std::move(captured), began_ns_);
      } else {
        store_.add(std::move(captured), began_ns_);
      }
    }
  };
  if (!calls.empty()) spare_time_.run(store);
}

void Session::tick() {
  const CpuSet active = histograms_.take_active_cpus();
  calibrator_.request(active, usage_.probed_ns < usage_.duration_ns / 4);
  const size_t known = busy_cpus_.size();
  busy_cpus_.insert(active.begin(), active.end());
  if (busy_cpus_.size() > known) keep_out_of_the_way();

  for (const auto& sites : {capture_.take_return_sites(), governor_.take_return_sites()}) {
    for (const mf_return_site& site : sites) {
      if (!add_return_site(site, processes_, objects_, probes_)) continue;
      probes_.refresh();
      mark_return_site_probed(site, collector_);
    }
  }
  if (tails_) {
    tails_->tick();
    capture_.read_ahead();
  }
  store_captured_calls();
  store_.steer(collector_);

  const int64_t now_ns = monotonic_ns();
  if (now_ns - watched_ns_ >= kWatchPeriodNs) watch_processes();
  if (const auto stretch = governor_.take_stretch()) {
    store_stretch(*stretch);
    busy_cpus_.clear();
  } else if (now_ns - interval_began_ns_ >= interval_length_ns() &&
             !std::exchange(awaits_stretch_, true)) {
    governor_.request_stretch();
  }
  progress_.status(status_text());
}

std::string Session::status_text() const {
  std::string status = fmt::format("recording: {:.1f} s, {} timed, ",
                                   static_cast<double>(monotonic_ns() - began_ns_) / kSecond,
                                   count_of(histograms_.completed(), "call"));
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

// Our own work would show up in the latencies of calls on the same CPU.
void Session::keep_out_of_the_way() {
  CpuSet free = allowed_cpus_;
  std::erase_if(free, [&](int cpu) { return busy_cpus_.contains(cpu); });
  const CpuSet& cpus = free.empty() ? allowed_cpus_ : free;
  try_set_affinity(0, cpus);
  capture_.set_cpus(cpus);
  governor_.set_cpus(cpus);
}

void Session::store_stretch(const Stretch& stretch) {
  const Usage& usage = stretch.usage;
  Interval interval{interval_began_ns_ - began_ns_, usage.duration_ns,
                    std::min(usage.probed_ns, usage.duration_ns), usage.admitted_ns, usage.cost_ns};
  histograms_.read_into(interval, stretch.histogram_set);

  // The first calls on a CPU may have come too late for a measurement there.
  CpuSet unmeasured;
  histograms_.set_floors(interval, calibrator_, interval_began_ns_);
  for (const CpuHistogram& histogram : interval.histograms) {
    if (!histogram.floor.is_local) unmeasured.insert(histogram.cpu);
  }
  if (!unmeasured.empty()) {
    calibrator_.request(unmeasured);
    calibrator_.wait();
    histograms_.set_floors(interval, calibrator_, interval_began_ns_);
  }
  writer_.add_interval(run_, interval);
  store_.settle(calibrator_, interval_began_ns_);
  if (tails_) tails_->on_interval(interval);
  spare_time_.run([&] { writer_.commit(); });
  interval_began_ns_ += usage.duration_ns;
  usage_ += usage;
  awaits_stretch_ = false;
}

uint64_t Session::finish() {
  const Stretch rest = governor_.stop();
  progress_.status("finishing");
  capture_.finish();
  for (bool finished = false; !finished; sleep_ns(kMillisecond)) {
    finished = capture_.finished();
    store_captured_calls();
  }
  if (const auto stretch = governor_.take_stretch()) store_stretch(*stretch);
  store_stretch(rest);
  if (tails_) tails_->finish();
  if (const uint64_t count = governor_.children_left_out(); count > 0) {
    progress_.warn(fmt::format("{} not recorded: at most {} are at a time. Use -a for more.",
                               count_of(count, "child process", "es"),
                               ProcessTable::kMaxProcesses));
  }
  if (const std::string obstacle = capture_.hold_obstacle(); !obstacle.empty()) {
    progress_.warn("a thread could not be held: " + obstacle);
  }
  for (const WideningCut cut : store_.widening_cuts()) progress_.warn(describe_cut(cut));
  const std::jthread uncalibrating(
      [links = calibrator_.release_links()]() mutable { links.clear(); });
  const std::jthread releasing([this] { exit_stop_.reset(); });
  return writer_.finish(run_);
}

}  // namespace microflow
