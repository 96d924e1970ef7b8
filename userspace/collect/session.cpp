#include "collect/session.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "collect/frame_sweep.h"
#include "collect/return_sites.h"

namespace microflow {
namespace {

constexpr int64_t kTickNs = 10 * kMillisecond;
// How long calls in flight at the end get to return.
constexpr int64_t kDrainNs = 200 * kMillisecond;

Run describe_run(const RecordOptions& options, const Process& target) {
  Run run;
  run.kind = "record";
  run.started_unix_ns = clock_ns(CLOCK_REALTIME);
  run.host = this_host();
  // Not its arguments, which may hold secrets.
  run.command = target.name();
  run.capture = options.capture;
  run.labels = options.labels;
  return run;
}

// Twice what the run needs, so that the sample fills even if the load comes and goes.
Sampler make_sampler(const RecordOptions& options) {
  const size_t capacity = options.capture == CaptureMode::kNone ? 0 : options.captures;
  const double seconds = static_cast<double>(options.duration_ns.value_or(2 * kSecond)) / kSecond;
  return {capacity, std::max(200.0, 2 * static_cast<double>(capacity) / seconds)};
}

std::set<ProbeKind> start_kinds(const std::vector<FunctionPlan>& plans) {
  std::set<ProbeKind> kinds;
  for (const FunctionPlan& plan : plans) kinds.insert(plan.start_kind);
  return kinds;
}

}  // namespace

Session::Session(const RecordOptions& options, UprobeMethod method,
                 std::shared_ptr<const Process> target, ObjectCache& objects,
                 std::vector<FunctionPlan> plans, Progress& progress)
    : options_(options),
      progress_(progress),
      objects_(objects),
      target_(std::move(target)),
      plans_(std::move(plans)),
      writer_(options.output),
      run_(writer_.add_run(describe_run(options, *target_))),
      store_(writer_, run_, plans_, make_sampler(options)),
      collector_(method, plans_.size()),
      calibrator_(collector_, start_kinds(plans_)),
      histograms_(collector_, plans_),
      capture_(collector_, processes_, plans_, options.capture),
      probes_(collector_, processes_) {
  processes_.add(target_);
  for (size_t index = 0; index < plans_.size(); ++index) probes_.add_function(index, plans_[index]);
  writer_.commit();
  probes_.attach();
  if (target_->has_exited()) fail("process {} has exited", target_->pid());
  writer_.publish();
  store_.steer(collector_);
  began_ns_ = interval_began_ns_ = monotonic_ns();
  // Only now, so that no call is seen entering without being seen leaving.
  shared(collector_.control().admitting) = 1;
  announce();
}

void Session::announce() const {
  double least = std::numeric_limits<double>::max();
  double most = 0;
  for (const FunctionPlan& plan : plans_) {
    least = std::min(least, calibrator_.cost_ns(plan.traps_per_call()));
    most = std::max(most, calibrator_.cost_ns(plan.traps_per_call()));
  }
  progress_.note(fmt::format(
      "attached to {} in {} (PID {}); probes add about {} to each probed call",
      plans_.size() == 1 ? plans_.front().function.name : count_of(plans_.size(), "function"),
      target_->name(), target_->pid(),
      least == most ? format_duration(most)
                    : format_duration(least) + " to " + format_duration(most)));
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
    const auto event = signals.wait(std::min(kTickNs, left_ns), target_->exit_fd());
    if (event == StopSignals::Event::kStop) return Ending::kSignal;
    if (event == StopSignals::Event::kOtherFd) return Ending::kTargetExited;
    tick();
  }
}

void Session::store_captured_calls() {
  for (CapturedCall& captured : capture_.take_calls()) store_.add(std::move(captured), began_ns_);
}

void Session::tick() {
  const CpuSet active = histograms_.take_active_cpus();
  calibrator_.request(active);
  const size_t known = busy_cpus_.size();
  busy_cpus_.insert(active.begin(), active.end());
  if (busy_cpus_.size() > known) keep_out_of_the_way();

  for (const mf_return_site& site : capture_.take_return_sites()) {
    if (!add_return_site(site, processes_, objects_, probes_)) continue;
    probes_.attach();
    mark_return_site_probed(site, collector_);
  }
  store_captured_calls();
  store_.steer(collector_);

  const int64_t now_ns = monotonic_ns();
  if (now_ns - interval_began_ns_ >= interval_length_ns()) {
    if (histograms_.in_flight() > MF_MAX_FRAMES / 8) sweep_dead_frames(collector_, processes_);
    close_interval(false);
    busy_cpus_.clear();
  }
  progress_.status(fmt::format("recording: {:.1f} s, {} timed, {} captured, {} verified",
                               static_cast<double>(now_ns - began_ns_) / kSecond,
                               count_of(histograms_.completed(), "call"),
                               format_count(store_.kept()), format_count(store_.verified())));
}

// Our own work would show up in the latencies of calls on the same CPU.
void Session::keep_out_of_the_way() {
  CpuSet free = allowed_cpus_;
  std::erase_if(free, [&](int cpu) { return busy_cpus_.contains(cpu); });
  const CpuSet& cpus = free.empty() ? allowed_cpus_ : free;
  try_set_affinity(0, cpus);
  capture_.set_cpus(cpus);
}

int64_t Session::take_overhead_ns() {
  ++shared(collector_.control().period);
  uint64_t worst = 0;
  for (mf_cpu& cpu : collector_.cpus()) {
    worst = std::max<uint64_t>(worst, shared(cpu.worst_thread_cost_ns).exchange(0));
  }
  return static_cast<int64_t>(worst) + calibrator_.take_stolen_ns();
}

void Session::close_interval(bool is_last) {
  const int64_t end_ns = is_last ? ended_ns_ : monotonic_ns();
  Interval interval;
  interval.start_ns = interval_began_ns_ - began_ns_;
  interval.duration_ns = interval.probed_ns = end_ns - interval_began_ns_;
  interval.overhead_ns = take_overhead_ns();
  histograms_.read_into(interval);
  if (is_last) histograms_.read_into(interval);  // the other set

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
  writer_.commit();
  interval_began_ns_ = end_ns;
}

uint64_t Session::finish() {
  shared(collector_.control().admitting) = 0;
  ended_ns_ = monotonic_ns();
  progress_.status("finishing");
  do {
    sleep_ns(kMillisecond);
    sweep_dead_frames(collector_, processes_);
  } while (histograms_.in_flight() > 0 && monotonic_ns() - ended_ns_ < kDrainNs);
  const std::jthread detaching([links = probes_.release_links()]() mutable { links.clear(); });

  capture_.finish();
  for (bool finished = false; !finished; sleep_ns(kMillisecond)) {
    finished = capture_.finished();
    store_captured_calls();
  }
  close_interval(true);
  const std::jthread uncalibrating(
      [links = calibrator_.release_links()]() mutable { links.clear(); });
  return writer_.finish(run_);
}

}  // namespace microflow
