#include "collect/governor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "collect/frame_sweep.h"

namespace microflow {
namespace {

// How long calls in flight get to return when the recording ends.
constexpr int64_t kLastDrainNs = 200 * kMillisecond;
constexpr int64_t kFirstPollNs = 20 * kMicrosecond;
constexpr int64_t kLongestPollNs = kMillisecond;
constexpr int64_t kSweepPeriodNs = 5 * kMillisecond;
// For hits that come while a link is being closed, after BPF has stopped counting them.
constexpr int64_t kLateHitsNs = 75 * kMicrosecond;
constexpr size_t kMaxRoundsClosing = 3;
// The first hits find the kernel's own code cold, which would show as a tail.
constexpr int64_t kWarmUpNs = 50 * kMicrosecond;
// Without windows there is time for a call that is already looping to show that it is.
constexpr int64_t kOnlyWarmUpNs = 10 * kMillisecond;

}  // namespace

Governor::Governor(Limits limits, BpfCollector& collector, ProbeSet& probes,
                   ProcessTable& processes, std::function<int64_t()> take_other_cost_ns,
                   bool follows_children)
    : limits_(limits),
      collector_(collector),
      probes_(probes),
      processes_(processes),
      take_other_cost_ns_(std::move(take_other_cost_ns)),
      follows_children_(follows_children),
      planner_(limits, std::random_device()()),
      alarm_reader_(collector.alarms_fd(),
                    [this](ByteView bytes) {
                      alarms_.push_back(load<mf_alarm>(bytes).value_or(mf_alarm{}));
                      return true;
                    }),
      stop_event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!stop_event_) fail_errno("cannot create an event");
}

Governor::~Governor() {
  ::eventfd_write(stop_event_.get(), 1);
  worker_.reset();
  // Now, because the rest of a failed session may take a while to close.
  probes_.release_links();
}

int64_t Governor::start() {
  eventfd_t ignored = 0;
  ::eventfd_read(stop_event_.get(), &ignored);
  cycle_began_ns_ = monotonic_ns();
  window_ = planner_.next();
  // The window must end on time, so it is opened by the thread that will close it.
  const auto opened = std::make_shared<std::promise<int64_t>>();
  std::future<int64_t> began_ns = opened->get_future();
  worker_.emplace([this, opened](const std::stop_token&) {
    thread_id_ = ::gettid();
    try_run_at_real_time_priority();
    try {
      if (window_.gap_ns == 0) {
        open_window();
        attached_ns_ = cycle_began_ns_ = admitted_ns_.value();
      }
      opened->set_value(cycle_began_ns_);
    } catch (...) {
      opened->set_exception(std::current_exception());
      return;
    }
    try {
      serve();
    } catch (...) {
      probes_.release_links();
      throw;
    }
  });
  return began_ns.get();
}

Stretch Governor::stop() {
  ::eventfd_write(stop_event_.get(), 1);
  worker_->stop();
  wants_stretch_ = false;
  const uint32_t set = shared(collector_.control().histogram_set)++ & 1;
  return {std::exchange(unreported_, {}), set};
}

std::optional<Stretch> Governor::take_stretch() {
  if (worker_) worker_->rethrow_failure();
  const std::scoped_lock lock(mutex_);
  return std::exchange(stretch_, std::nullopt);
}

std::vector<mf_return_site> Governor::take_return_sites() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(return_sites_, {});
}

void Governor::serve() {
  Wake wake = Wake::kTime;
  while (wake != Wake::kStop) {
    if (!admitted_ns_) {
      const int64_t due_ns = cycle_began_ns_ + window_.gap_ns;
      while ((wake = wait_until(due_ns)) == Wake::kAlarm) {
      }
      if (wake == Wake::kStop) break;
      open_window();
    }
    wake = wait_until(*admitted_ns_ + window_.length_ns);
    if (wake == Wake::kStop) break;
    if (calls_in_flight(collector_) > MF_MAX_FRAMES / 8 && monotonic_ns() - swept_ns_ > kSecond)
      sweep();

    // Decided before this window is accounted for, since its drain is part of that.
    const int64_t now_ns = monotonic_ns();
    cycle_.cost_ns += take_other_cost_ns_();
    WindowPlanner trial = planner_;
    trial.account({now_ns - cycle_began_ns_, now_ns - *attached_ns_, now_ns - *admitted_ns_,
                   cycle_.cost_ns + period_cost_ns()});
    const int64_t gap_ns = trial.next().gap_ns;
    if (gap_ns > 0) {
      close_window();
      wake = drain(monotonic_ns() + planner_.drain_time_limit_ns(gap_ns), false);
      if (wake == Wake::kStop) break;
      // If the next window is due and the wait has been cheap, it simply joins this one.
      if (wake != Wake::kTime || limits_.max_probed < 1) {
        detach();
        purge_frames(collector_);
      }
    }
    if (std::exchange(has_stray_child_, false) && attached_ns_) close_soon(probes_.attach_decoys());
    finish_cycle();
    window_ = planner_.next();
    if (attached_ns_) open_window();
  }
  // The last drain stands for no calls, so it must not add to their weight.
  wants_stretch_ = false;
  finish_cycle();
  shared(collector_.control().admitting) = 0;
  admitted_ns_.reset();
  if (attached_ns_) drain(monotonic_ns() + kLastDrainNs, true);
  detach();
  begin_period(0);
  unreported_.cost_ns += std::exchange(cycle_, {}).cost_ns;
}

void Governor::attach() {
  purge_frames(collector_);
  attached_ns_ = monotonic_ns();
  probes_.attach();
  // Changing a process's code locks its memory map and interrupts its CPUs.
  cycle_.cost_ns += std::max<int64_t>(monotonic_ns() - *attached_ns_ - period_cost_ns(), 0);
  sleep_ns(limits_.budget || limits_.max_probed < 1 ? kWarmUpNs : kOnlyWarmUpNs);
}

// Closing takes up to 100 ms, nearly all of it after the last hit, so each link gets a thread.
void Governor::close_soon(Links links) {
  auto& round = closing_.emplace_back();
  for (UniqueFd& link : links) {
    round.push_back(
        std::async(std::launch::async, [link = std::move(link)]() mutable { link.reset(); }));
  }
  while (closing_.size() > kMaxRoundsClosing) closing_.pop_front();
}

void Governor::detach() {
  if (!attached_ns_) return;
  const int64_t began_ns = monotonic_ns();
  close_soon(probes_.release_links());
  // With perf events, breakpoints can outlive the BPF program by tens of milliseconds.
  const bool is_slow = collector_.method() == UprobeMethod::kPerfEvents;
  if (is_slow) closing_.clear();
  const int64_t late_ns = is_slow ? monotonic_ns() - began_ns : kLateHitsNs;
  const int64_t probed_ns = began_ns - *std::exchange(attached_ns_, std::nullopt);
  const auto cost_ns = static_cast<double>(cycle_.cost_ns + period_cost_ns());
  const double rate = std::min(1.0, cost_ns / static_cast<double>(std::max<int64_t>(probed_ns, 1)));
  cycle_.cost_ns += static_cast<int64_t>(rate * static_cast<double>(late_ns));
  cycle_.probed_ns += probed_ns + late_ns;
}

void Governor::open_window() {
  begin_period(window_.cost_limit_ns);
  if (!attached_ns_) attach();
  // Only now, so that no call is seen entering without being seen leaving.
  shared(collector_.control().admitting) = 1;
  if (!admitted_ns_) admitted_ns_ = monotonic_ns();
}

void Governor::close_window() {
  shared(collector_.control().admitting) = 0;
  if (admitted_ns_) cycle_.admitted_ns += monotonic_ns() - *admitted_ns_;
  admitted_ns_.reset();
}

void Governor::finish_cycle() {
  const int64_t now_ns = monotonic_ns();
  begin_period(0);
  if (admitted_ns_) cycle_.admitted_ns += now_ns - std::exchange(*admitted_ns_, now_ns);
  if (attached_ns_) cycle_.probed_ns += now_ns - std::exchange(*attached_ns_, now_ns);
  cycle_.duration_ns = now_ns - std::exchange(cycle_began_ns_, now_ns);
  cycle_.cost_ns += take_other_cost_ns_();
  planner_.account(cycle_);
  unreported_ += std::exchange(cycle_, {});
  if (!wants_stretch_.exchange(false)) return;
  const std::scoped_lock lock(mutex_);
  stretch_ = {std::exchange(unreported_, {}), shared(collector_.control().histogram_set)++ & 1};
}

Governor::Wake Governor::drain(int64_t deadline_ns, bool is_last) {
  begin_period(planner_.drain_cost_limit_ns());
  const int64_t began_ns = monotonic_ns();
  int64_t poll_ns = kFirstPollNs;
  do {
    const int64_t now_ns = monotonic_ns();
    if (now_ns >= deadline_ns) return Wake::kTime;
    if (now_ns - std::max(began_ns, swept_ns_) > kSweepPeriodNs) sweep();
    // At least once, for a thread that has passed the flag but is not yet counted.
    if (is_last) {
      sleep_ns(poll_ns);
    } else if (wait_until(now_ns + poll_ns) == Wake::kStop) {
      return Wake::kStop;
    }
    if (limits_.budget && shared(collector_.control().cost_limit_ns) == 0) break;
    poll_ns = std::min(poll_ns * 3 / 2, kLongestPollNs);
  } while (calls_in_flight(collector_) > 0);
  if (calls_in_flight(collector_) > 0) sweep();
  return Wake::kAlarm;
}

void Governor::sweep() {
  const std::vector<mf_return_site> sites = sweep_dead_frames(collector_, processes_);
  swept_ns_ = monotonic_ns();
  const std::scoped_lock lock(mutex_);
  return_sites_.insert(return_sites_.end(), sites.begin(), sites.end());
}

Governor::Wake Governor::wait_until(int64_t deadline_ns) {
  for (int64_t left_ns = 0; (left_ns = deadline_ns - monotonic_ns()) > 0;) {
    std::array<pollfd, 2> watched = {
        {{stop_event_.get(), POLLIN, 0}, {collector_.alarms_fd(), POLLIN, 0}}};
    const timespec timeout = to_timespec(left_ns);
    ::ppoll(watched.data(), watched.size(), &timeout, nullptr);
    if (watched[0].revents != 0) return Wake::kStop;
    alarm_reader_.read();
    bool is_over_limit = false;
    for (const mf_alarm& alarm : std::exchange(alarms_, {})) {
      if (alarm.forked_pid != 0) on_fork(static_cast<pid_t>(alarm.forked_pid));
      // An alarm may be from a period that is over.
      is_over_limit |= alarm.forked_pid == 0 && shared(collector_.control().cost_limit_ns) == 0;
    }
    if (is_over_limit) return Wake::kAlarm;
  }
  return Wake::kTime;
}

// A child that is not followed still has its parent's breakpoints, at a cost that BPF never sees.
void Governor::on_fork(pid_t child) {
  auto process = follows_children_ ? Process::try_open(child) : nullptr;
  if (process && processes_.add(std::move(process))) {
    probes_.refresh();
    return;
  }
  collector_.stop_watching_forks(child);
  if (follows_children_ && !Process::try_open(child)) return;
  children_left_out_ += follows_children_ ? 1 : 0;
  has_stray_child_ |= attached_ns_ && collector_.method() == UprobeMethod::kMultiLink;
}

int64_t Governor::period_cost_ns() const {
  uint64_t worst = 0;
  for (mf_cpu& cpu : collector_.cpus()) {
    worst =
        std::max<uint64_t>({worst, shared(cpu.worst_thread_cost_ns), shared(cpu.period_cost_ns)});
  }
  return static_cast<int64_t>(worst);
}

void Governor::begin_period(int64_t cost_limit_ns) {
  ++shared(collector_.control().period);
  uint64_t worst = 0;
  for (mf_cpu& cpu : collector_.cpus()) {
    worst = std::max<uint64_t>({worst, shared(cpu.worst_thread_cost_ns).exchange(0),
                                shared(cpu.period_cost_ns).exchange(0)});
  }
  cycle_.cost_ns += static_cast<int64_t>(worst);
  shared(collector_.control().cost_limit_ns) = cost_limit_ns;
}

}  // namespace microflow
