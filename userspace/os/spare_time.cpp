#include "os/spare_time.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <memory>

#include "base/clock.h"
#include "os/privilege.h"

namespace microflow {
namespace {

constexpr int64_t kWatchdogPeriodNs = 10 * kMillisecond;
constexpr int64_t kLeastProgressNs = kWatchdogPeriodNs / 100;
constexpr int64_t kIdleBackoffNs = 50 * kMillisecond;

// SCHED_BATCH gets a fair share of the CPU, but does not preempt another thread when it wakes.
void set_policy(pid_t thread, int policy) {
  const sched_param no_priority{};
  ::sched_setscheduler(thread, policy, &no_priority);
}

}  // namespace

// Idle priority is used only with CAP_SYS_NICE, which is needed to return from it.
SpareTime::SpareTime(bool is_wanted)
    : may_yield_(is_wanted && has_capability(Capability::kSysNice)),
      watchdog_([this](const std::stop_token& stop) { watch(stop); }) {}

void SpareTime::run(const std::function<void()>& work, pid_t partner) {
  const pid_t thread = ::gettid();
  const auto leave = [this, partner](const pid_t* own) {
    set_policy(0, SCHED_BATCH);
    if (partner != 0) set_policy(partner, SCHED_BATCH);
    const std::scoped_lock lock(mutex_);
    idle_threads_.erase(*own);
  };
  const std::unique_ptr<const pid_t, decltype(leave)> guard(&thread, leave);
  bool yields = false;
  {
    const std::scoped_lock lock(mutex_);
    yields = may_yield_ && monotonic_ns() - starved_ns_ > kIdleBackoffNs;
    if (yields) {
      IdleThread& own =
          idle_threads_[thread] = {partner, 0, clock_ns(CLOCK_THREAD_CPUTIME_ID), monotonic_ns()};
      ::pthread_getcpuclockid(::pthread_self(), &own.clock);
    }
  }
  set_policy(0, yields ? SCHED_IDLE : SCHED_BATCH);
  if (yields && partner != 0) set_policy(partner, SCHED_IDLE);
  work();
}

void SpareTime::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (may_yield_ && !changed_.wait_for(lock, stop, std::chrono::nanoseconds(kWatchdogPeriodNs),
                                          [&] { return stop.stop_requested(); })) {
    const int64_t now_ns = monotonic_ns();
    for (auto& [thread, state] : idle_threads_) {
      if (now_ns - state.since_ns < kWatchdogPeriodNs) continue;
      const int64_t used_ns = clock_ns(state.clock);
      if (used_ns - state.used_ns < kLeastProgressNs) {
        set_policy(thread, SCHED_BATCH);
        if (state.partner != 0) set_policy(state.partner, SCHED_BATCH);
        starved_ns_ = now_ns;
      }
      state = {state.partner, state.clock, used_ns, now_ns};
    }
  }
}

}  // namespace microflow
