#include "record/budget/governor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "base/clock.h"
#include "base/error.h"

namespace microflow {
namespace {

// How long calls in flight get to return when the recording ends.
constexpr int64_t kLastDrainNs = 200 * kMillisecond;
constexpr int64_t kFirstPollNs = 20 * kMicrosecond;
constexpr int64_t kLongestPollNs = kMillisecond;
constexpr int64_t kSweepPeriodNs = 5 * kMillisecond;
// Calls are admitted this long after attaching. The first hits find the kernel's uprobe code cold,
// and would show up as slow calls.
constexpr int64_t kWarmUpNs = 50 * kMicrosecond;
// The warm-up when the probes stay in for the whole recording. It is long enough that a call which
// was already looping through its entry hits a loop probe, and is not taken for a new call.
constexpr int64_t kOnlyWarmUpNs = 10 * kMillisecond;
constexpr int64_t kHazardPeriodNs = 10 * kMillisecond;
// Looking for hazards takes at most 1/kTimePerHazardLook of a CPU, even with many processes.
constexpr int64_t kTimePerHazardLook = 20;

}  // namespace

Governor::Governor(Limits limits, ProbeSwitch& probes, std::function<int64_t()> take_other_cost_ns,
                   std::function<void(bool)> on_probes)
    : limits_(limits),
      probes_(probes),
      take_other_cost_ns_(std::move(take_other_cost_ns)),
      on_probes_(std::move(on_probes)),
      planner_(limits, std::random_device()()),
      stop_event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!stop_event_) fail_errno("cannot create an event");
}

void Governor::abandon() {
  ::eventfd_write(stop_event_.get(), 1);
  worker_.reset();
  // Remove the probes now, because the rest of a failed session may take a while to close.
  probes_.detach_now();
}

int64_t Governor::start() {
  eventfd_t ignored = 0;
  ::eventfd_read(stop_event_.get(), &ignored);
  hazard_.reset();
  cycle_began_ns_ = monotonic_ns();
  window_ = planner_.next();
  // The window must end on time, so it is opened by the thread that will close it.
  const auto opened = std::make_shared<std::promise<int64_t>>();
  std::future<int64_t> began_ns = opened->get_future();
  worker_.emplace([this, opened](const std::stop_token&) {
    thread_id_ = ::gettid();
    try_run_at_real_time_priority();
    try {
      if (window_.gap_ns == 0 && open_window())
        attached_ns_ = cycle_began_ns_ = admitted_ns_.value();
      opened->set_value(cycle_began_ns_);
    } catch (...) {
      opened->set_exception(std::current_exception());
      return;
    }
    try {
      serve();
    } catch (...) {
      probes_.detach_now();
      throw;
    }
  });
  return began_ns.get();
}

Stretch Governor::stop() {
  ::eventfd_write(stop_event_.get(), 1);
  worker_->stop();
  wants_stretch_ = false;
  return {std::exchange(unreported_, {}), probes_.switch_histograms()};
}

std::optional<ProbeHazard> Governor::hazard() {
  const std::scoped_lock lock(mutex_);
  return hazard_;
}

void Governor::set_cpus(const CpuSet& cpus) {
  if (const pid_t thread = thread_id_; thread != 0) try_set_affinity(thread, cpus);
}

std::optional<Stretch> Governor::take_stretch() {
  if (worker_) worker_->rethrow_failure();
  const std::scoped_lock lock(mutex_);
  return std::exchange(stretch_, std::nullopt);
}

void Governor::serve() {
  Wake wake = Wake::kTime;
  while (wake != Wake::kStop && !hazard()) {
    if (!admitted_ns_) {
      const int64_t due_ns = cycle_began_ns_ + window_.gap_ns;
      while ((wake = wait_until(due_ns)) == Wake::kAlarm) {
      }
      if (wake == Wake::kStop || !open_window()) break;
    }
    wake = wait_until(*admitted_ns_ + window_.length_ns);
    if (wake == Wake::kStop) break;

    // Whether to drain depends on the next gap, but this window cannot be accounted for until its
    // drain is over. So ask a copy of the planner.
    const int64_t now_ns = monotonic_ns();
    cycle_.cost_ns += take_other_cost_ns_();
    WindowPlanner trial = planner_;
    trial.account({now_ns - cycle_began_ns_, now_ns - *attached_ns_, now_ns - *admitted_ns_,
                   cycle_.cost_ns + probes_.period_cost_ns()});
    const int64_t gap_ns = trial.next().gap_ns;
    if (gap_ns > 0) {
      close_window();
      wake = drain(monotonic_ns() + planner_.drain_time_limit_ns(gap_ns), false);
      if (wake == Wake::kStop) break;
      // If calls are still in flight when the drain's time is up, and waiting for them has been
      // cheap, the probes stay in for the next window. With a limit on probed time they always come
      // out.
      if (wake != Wake::kTime || limits_.max_probed < 1) {
        detach();
        probes_.give_up_on_calls();
      }
    }
    if (attached_ns_) probes_.end_window();
    finish_cycle();
    window_ = planner_.next();
    if (attached_ns_) open_window();
  }
  // The last drain admits no calls. The cycle is closed before it, so that its time does not add to
  // the weight of the calls that were timed.
  wants_stretch_ = false;
  finish_cycle();
  probes_.admit_calls(false);
  admitted_ns_.reset();
  if (attached_ns_) drain(monotonic_ns() + kLastDrainNs, true);
  detach();
  begin_period(0);
  unreported_.cost_ns += std::exchange(cycle_, {}).cost_ns;
  thread_id_ = 0;
}

void Governor::attach() {
  probes_.give_up_on_calls();
  on_probes_(true);
  attached_ns_ = monotonic_ns();
  probes_.attach();
  // Changing a process's code locks its memory map and interrupts its CPUs.
  cycle_.cost_ns += std::max<int64_t>(monotonic_ns() - *attached_ns_ - probes_.period_cost_ns(), 0);
  sleep_ns(limits_.budget || limits_.max_probed < 1 ? kWarmUpNs : kOnlyWarmUpNs);
}

void Governor::detach() {
  if (!attached_ns_) return;
  const int64_t began_ns = monotonic_ns();
  const int64_t late_ns = probes_.detach();
  const int64_t probed_ns = began_ns - *std::exchange(attached_ns_, std::nullopt);
  const auto cost_ns = static_cast<double>(cycle_.cost_ns + probes_.period_cost_ns());
  const double rate = std::min(1.0, cost_ns / static_cast<double>(std::max<int64_t>(probed_ns, 1)));
  cycle_.cost_ns += static_cast<int64_t>(rate * static_cast<double>(late_ns));
  cycle_.probed_ns += probed_ns + late_ns;
  on_probes_(false);
}

bool Governor::open_window() {
  probes_.prepare();
  if (!attached_ns_ && look_for_hazard()) return false;
  begin_period(window_.cost_limit_ns);
  if (!attached_ns_) attach();
  // Calls are admitted only once all probes are in, so that each one's exit is seen too.
  probes_.admit_calls(true);
  if (!admitted_ns_) admitted_ns_ = monotonic_ns();
  return true;
}

void Governor::close_window() {
  probes_.admit_calls(false);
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
  stretch_ = {std::exchange(unreported_, {}), probes_.switch_histograms()};
}

Governor::Wake Governor::drain(int64_t deadline_ns, bool is_last) {
  begin_period(planner_.drain_cost_limit_ns());
  const int64_t began_ns = monotonic_ns();
  int64_t poll_ns = kFirstPollNs;
  do {
    const int64_t now_ns = monotonic_ns();
    if (now_ns >= deadline_ns) return Wake::kTime;
    if (now_ns - std::max(began_ns, swept_ns_) > kSweepPeriodNs) sweep();
    // Wait at least once: a thread may have been admitted but not yet be counted as in flight.
    if (is_last) {
      if (now_ns >= next_look_ns_ && look_for_hazard()) return Wake::kStop;
      sleep_ns(poll_ns);
    } else if (wait_until(now_ns + poll_ns) == Wake::kStop) {
      return Wake::kStop;
    }
    if (limits_.budget && probes_.is_past_limit()) break;
    poll_ns = std::min(poll_ns * 3 / 2, kLongestPollNs);
  } while (probes_.calls_in_flight() > 0);
  if (probes_.calls_in_flight() > 0) sweep();
  return Wake::kAlarm;
}

void Governor::sweep() {
  probes_.drop_dead_calls();
  swept_ns_ = monotonic_ns();
}

Governor::Wake Governor::wait_until(int64_t deadline_ns) {
  for (int64_t left_ns = 0; (left_ns = deadline_ns - monotonic_ns()) > 0;) {
    if (attached_ns_) {
      if (monotonic_ns() >= next_look_ns_ && look_for_hazard()) return Wake::kStop;
      left_ns = std::max<int64_t>(std::min(deadline_ns, next_look_ns_) - monotonic_ns(), 0);
    }
    std::array<pollfd, 2> watched = {
        {{stop_event_.get(), POLLIN, 0}, {probes_.alarm_fd(), POLLIN, 0}}};
    const timespec timeout = to_timespec(left_ns);
    ::ppoll(watched.data(), watched.size(), &timeout, nullptr);
    if (watched[0].revents != 0) return Wake::kStop;
    if (probes_.take_alarms()) return Wake::kAlarm;
  }
  return Wake::kTime;
}

bool Governor::look_for_hazard() {
  const int64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  const auto found = probes_.find_hazard();
  next_look_ns_ =
      monotonic_ns() +
      std::max(kHazardPeriodNs, kTimePerHazardLook * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns));
  if (!found) return false;
  // Calls in flight get no time to return.
  close_window();
  detach();
  probes_.give_up_on_calls();
  const std::scoped_lock lock(mutex_);
  hazard_ = found;
  return true;
}

void Governor::begin_period(int64_t cost_limit_ns) {
  cycle_.cost_ns += probes_.begin_period(cost_limit_ns);
}

}  // namespace microflow
