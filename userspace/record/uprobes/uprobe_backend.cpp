#include "record/uprobes/uprobe_backend.h"

#include <bpf/bpf.h>
#include <sched.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "record/uprobes/frame_sweep.h"

namespace microflow {
namespace {

// For hits that come while a link is being closed, after BPF has stopped counting them.
constexpr int64_t kLateHitsNs = 75 * kMicrosecond;
constexpr size_t kMaxRoundsClosing = 3;

std::set<FloorKind> floor_kinds(const std::vector<FunctionPlan>& plans) {
  std::set<FloorKind> kinds;
  for (const FunctionPlan& plan : plans) kinds.insert(plan.floor_kind());
  return kinds;
}

std::set<pid_t> other_processes(const RecordOptions& options, pid_t target) {
  std::set<pid_t> pids(options.target.other_pids.begin(), options.target.other_pids.end());
  pids.insert(target);
  for (const pid_t root : options.follows_children ? pids : std::set<pid_t>())
    std::ranges::copy(descendants_of(root), std::inserter(pids, pids.end()));
  pids.erase(target);
  return pids;
}

size_t count_threads(const RecordOptions& options) {
  size_t count = 0;
  std::vector<pid_t> pids = options.target.other_pids;
  pids.push_back(options.target.pid.value_or(0));
  for (const pid_t pid : pids) {
    if (const auto process = Process::try_open(pid))
      count += parse_unsigned(process->status_field("Threads")).value_or(1);
  }
  return count;
}

BpfExtras choose_extras(const RecordOptions& options, Progress& progress) {
  BpfExtras extras{options.tails.trigger.has_value(), options.capture >= CaptureMode::kHold,
                   options.probes == ProbeMethod::kPatch};
  extras.samples_calls = options.capture != CaptureMode::kNone;
  if (options.is_continuous) extras.tail_room = TailRoom::for_threads(count_threads(options));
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

}  // namespace

UprobeBackend::UprobeBackend(const RecordOptions& options, UprobeMethod method,
                             std::shared_ptr<const Process> target,
                             std::vector<FunctionPlan>& plans, PatchSet& patches,
                             ObjectCache& objects, const Tracer* our_tracer, Progress& progress)
    : options_(options),
      target_(std::move(target)),
      plans_(plans),
      patches_(patches),
      objects_(objects),
      collector_(method, plans.size(), options.ring_size, choose_extras(options, progress)),
      calibrator_(collector_, floor_kinds(plans)),
      histograms_(collector_, plans),
      probes_(collector_, processes_, !target_),
      hazards_(processes_, probes_, our_tracer),
      foreign_probes_(processes_, probes_, objects, !options.target.command.empty()),
      samples_(collector_, return_sites_, patches),
      alarm_reader_(collector_.alarms_fd(), [this](ByteView bytes) {
        alarms_.push_back(load<mf_alarm>(bytes).value_or(mf_alarm{}));
        return true;
      }) {
  patches.begin_recording();
  for (const std::string& note : collector_.dropped_features()) progress.warn(note);
  for (size_t index = 0; index < plans.size(); ++index) {
    probes_.add_function(index, plans[index]);
    plans[index].function.overhead_ns = calibrator_.cost_ns(plans[index]);
  }
  steer_patches();
}

void UprobeBackend::steer_patches() {
  const auto patched = std::ranges::find_if(plans_, &FunctionPlan::is_patched);
  if (patched == plans_.end()) return;
  for (const auto& program : patches_.take_programs()) {
    probes_.add(program->shared_file(),
                {find_doorbell(*program).instruction, 0, ProbeRole::kDoorbell});
    probes_.refresh();
  }
  for (size_t index = 0; index < plans_.size(); ++index)
    patches_.set_slow_threshold(index, samples_.slow_call_threshold_ns(index));
  patches_.set_hit_cost(calibrator_.cost_ns(*patched) / 2);
}

std::vector<size_t> UprobeBackend::tend_patches(Progress& progress) {
  patches_.tend(processes_, progress);
  steer_patches();
  return patches_.take_unpaired_functions();
}

CpuSet UprobeBackend::take_active_cpus() {
  CpuSet active = histograms_.take_active_cpus();
  active.merge(patches_.take_active_cpus());
  return active;
}

uint64_t UprobeBackend::completed_calls() const {
  uint64_t calls = histograms_.completed();
  for (size_t index = 0; index < plans_.size(); ++index) {
    // BPF has counted the few that it was told of.
    if (!plans_[index].is_patched()) continue;
    calls -= std::min<uint64_t>(calls, shared(collector_.function(index).entries));
    calls += patches_.counts(index).completed;
  }
  return calls;
}

void UprobeBackend::add_processes() {
  if (!target_) return hazards_.search_everywhere();
  // Watch for forks first, so that every child is either listed below or raises an alarm.
  collector_.watch_forks(target_->pid(), options_.follows_forks());
  processes_.add(target_);
  for (const pid_t pid : other_processes(options_, target_->pid())) {
    if (auto other = Process::try_open(pid); other && !runs_another_program(*other))
      add_process(std::move(other));
    if (children_left_out_ > 0 && !options_.is_best_effort && !options_.is_continuous) {
      fail("process {} has more descendants than the limit of {}; use -a", target_->pid(),
           ProcessTable::kMaxProcesses);
    }
  }
}

bool UprobeBackend::runs_another_program(const Process& process) const {
  return options_.is_continuous && program_file_of(process.pid()) != program_;
}

bool UprobeBackend::would_add(const Process& process) const {
  return processes_.has_room_for(process.pid()) && !runs_another_program(process);
}

void UprobeBackend::add_process(std::shared_ptr<const Process> process) {
  const pid_t pid = process->pid();
  if (!processes_.add(std::move(process))) ++children_left_out_;
  collector_.watch_forks(pid, options_.follows_forks());
}

void UprobeBackend::forget_ended_processes() {
  const auto has_ended = [&](const Process& process) {
    return process.has_exited() || runs_another_program(process);
  };
  for (const pid_t pid : processes_.remove_if(has_ended)) collector_.stop_watching_forks(pid);
}

void UprobeBackend::give_up_uretprobes() {
  probes_.remove_uretprobes();
  for (size_t index = 0; index < plans_.size(); ++index) {
    plans_[index].uses_uretprobe = false;
    probes_.add_function(index, plans_[index]);
  }
}

void UprobeBackend::probe_return_sites() {
  for (const mf_return_site& site : return_sites_.take()) {
    if (!add_return_site(site, processes_, objects_, probes_)) continue;
    probes_.refresh();
    mark_return_site_probed(site, collector_);
    with_return_sites_.insert(site.function);
  }
}

bool UprobeBackend::is_distorted(size_t function) const {
  constexpr uint64_t kLeastCalls = 16;
  mf_function& counts = collector_.function(function);
  return shared(counts.nested) >= std::max<uint64_t>(kLeastCalls, shared(counts.entries) / 2) &&
         (shared(counts.flags) & MF_ENDS_IN_CALLEES) != 0;
}

bool UprobeBackend::has_distorting_probes() const {
  return std::ranges::any_of(with_return_sites_,
                             [&](size_t function) { return is_distorted(function); });
}

void UprobeBackend::drop_distorting_probes() {
  for (const size_t function : with_return_sites_) {
    if (!is_distorted(function)) continue;
    for (const PlannedProbe& exit : plans_[function].exits_in_callees())
      probes_.remove(plans_[function].found.object->file(), exit);
    const auto flags = shared(collector_.function(function).flags);
    flags |= MF_LEAVES_UNSEEN;
    flags &= ~MF_ENDS_IN_CALLEES;
  }
}

void UprobeBackend::stop_command_at_exit() {
  if (exit_stop_ || options_.target.command.empty() || options_.capture == CaptureMode::kNone)
    return;
  if (command_objects_.empty()) command_objects_ = objects_.mapped_in(*target_);
  exit_stop_.emplace(collector_, *target_, command_objects_);
}

void UprobeBackend::read_interval(Interval& interval, uint32_t histogram_set, int64_t since_ns) {
  histograms_.read_into(interval, histogram_set);
  patches_.read_into(interval, plans_, histogram_set);

  // The first calls on a CPU may have come too late for a measurement there.
  CpuSet unmeasured;
  histograms_.set_floors(interval, calibrator_, since_ns);
  for (const CpuHistogram& histogram : interval.histograms) {
    if (!histogram.floor.is_local) unmeasured.insert(histogram.cpu);
  }
  if (!unmeasured.empty()) {
    calibrator_.request(unmeasured);
    calibrator_.wait();
    histograms_.set_floors(interval, calibrator_, since_ns);
  }
}

void UprobeBackend::prepare() {
  mf_control& control = collector_.control();
  bool holds = false;
  for (size_t index = 0; index < plans_.size(); ++index)
    holds |= (shared(collector_.function(index).flags) & MF_HOLDS) != 0;
  if (!holds || shared(control.may_hold) != 0) return;
  // Without these, calls are held all the same, but their kernel time is unavailable.
  // The last program names its tracepoint itself.
  constexpr std::array<std::pair<const char*, const char*>, 3> kPrograms = {
      {{"sys_exit", "time_system_call_exit"},
       {"sys_enter", "time_system_call_entry"},
       {nullptr, "time_preemption"}}};
  for (const auto& [tracepoint, program] : kPrograms) {
    if (UniqueFd link{bpf_raw_tracepoint_open(tracepoint, collector_.program_fd(program))})
      system_call_links_.push_back(std::move(link));
  }
  shared(control.times_system_calls) = system_call_links_.size() == kPrograms.size() ? 1 : 0;
  calibrator_.measure_system_call();
  shared(control.may_hold) = 1;
}

void UprobeBackend::attach() {
  is_attached_ = true;
  probes_.attach();
  patches_.set_armed(true);
}

void UprobeBackend::detach_now() {
  patches_.set_armed(false);
  probes_.release_links();
}

void UprobeBackend::close_soon(Links links) {
  closer_.close(std::move(links));
  closer_.wait(kMaxRoundsClosing);
}

int64_t UprobeBackend::detach() {
  const int64_t began_ns = monotonic_ns();
  is_attached_ = has_stray_child_ = false;
  patches_.set_armed(false);
  close_soon(probes_.release_links());
  shared(collector_.control().may_hold) = 0;
  shared(collector_.control().times_system_calls) = 0;
  system_call_links_.clear();
  // With perf events, breakpoints can outlive the BPF program by tens of milliseconds.
  const bool is_slow = collector_.method() == UprobeMethod::kPerfEvents;
  if (is_slow) closer_.wait();
  return is_slow ? monotonic_ns() - began_ns : kLateHitsNs;
}

void UprobeBackend::give_up_on_calls() {
  purge_frames(collector_);
  patches_.give_up_on_calls();
}

void UprobeBackend::admit_calls(bool admits) {
  shared(collector_.control().admitting) = admits ? 1 : 0;
  patches_.admit_calls(admits);
}

int64_t UprobeBackend::period_cost_ns() const {
  uint64_t worst = 0;
  for (mf_cpu& cpu : collector_.cpus()) {
    worst =
        std::max<uint64_t>({worst, shared(cpu.worst_thread_cost_ns), shared(cpu.period_cost_ns)});
  }
  return static_cast<int64_t>(worst) + patches_.period_cost_ns();
}

int64_t UprobeBackend::begin_period(int64_t cost_limit_ns) {
  ++shared(collector_.control().period);
  uint64_t worst = 0;
  for (mf_cpu& cpu : collector_.cpus()) {
    worst = std::max<uint64_t>({worst, shared(cpu.worst_thread_cost_ns).exchange(0),
                                shared(cpu.period_cost_ns).exchange(0)});
  }
  shared(collector_.control().cost_limit_ns) = cost_limit_ns;
  return static_cast<int64_t>(worst) + patches_.begin_period(cost_limit_ns);
}

bool UprobeBackend::is_past_limit() const {
  return shared(collector_.control().cost_limit_ns) == 0;
}

bool UprobeBackend::take_alarms() {
  alarm_reader_.read();
  bool is_over_limit = false;
  for (const mf_alarm& alarm : std::exchange(alarms_, {})) {
    if (alarm.forked_pid != 0) on_fork(static_cast<pid_t>(alarm.forked_pid));
    // An alarm may be from a period that is over.
    is_over_limit |= alarm.forked_pid == 0 && is_past_limit();
  }
  return is_over_limit;
}

// A child that is not followed still has its parent's breakpoints, at a cost that BPF never sees.
void UprobeBackend::on_fork(pid_t child) {
  const bool follows = options_.follows_forks();
  auto process = follows ? Process::try_open(child) : nullptr;
  if (process && processes_.add(std::move(process))) {
    probes_.refresh();
    return;
  }
  collector_.stop_watching_forks(child);
  if (follows && !Process::try_open(child)) return;
  children_left_out_ += follows ? 1 : 0;
  has_stray_child_ |= is_attached_ && collector_.method() == UprobeMethod::kMultiLink;
}

uint64_t UprobeBackend::calls_in_flight() const {
  return count_calls_in_flight(collector_) + patches_.calls_in_flight() +
         shared(collector_.control().is_hold_pending);
}

void UprobeBackend::drop_dead_calls() {
  for (const mf_return_site& site : sweep_dead_frames(collector_, processes_))
    return_sites_.add(site);
  patches_.drop_dead_calls();
  swept_ns_ = monotonic_ns();
}

void UprobeBackend::end_window() {
  // Without gaps between the windows, nothing else would keep BPF's table of calls from filling.
  const bool is_filling =
      calls_in_flight() > MF_MAX_FRAMES / 8 || patches_.calls_in_flight() > stub::kFrameCount / 64;
  if (is_filling && monotonic_ns() - swept_ns_ > kSecond) drop_dead_calls();
  if (std::exchange(has_stray_child_, false)) close_soon(probes_.attach_removers());
}

uint32_t UprobeBackend::switch_histograms() {
  const uint32_t filled = shared(collector_.control().histogram_set)++ & 1;
  patches_.use_histogram_set(filled ^ 1);
  return filled;
}

}  // namespace microflow
