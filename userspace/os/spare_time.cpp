#include "collect/spare_time.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <memory>

#include "base/clock.h"
#include "collect/privilege.h"

namespace microflow {
namespace {

constexpr int64_t kPatienceNs = 10 * kMillisecond;
constexpr int64_t kLeastProgressNs = kPatienceNs / 100;
constexpr int64_t kReprieveNs = 50 * kMillisecond;

// SCHED_BATCH has a fair share, but does not push another thread off its CPU on waking.
void set_policy(pid_t thread, int policy) {
  const sched_param no_priority{};
  ::sched_setscheduler(thread, policy, &no_priority);
}

}  // namespace

// Coming back from idle priority takes the capability.
SpareTime::SpareTime(bool is_wanted)
    : may_yield_(is_wanted && has_capability(Capability::kSysNice)),
      watchdog_([this](const std::stop_token& stop) { watch(stop); }) {}

void SpareTime::run(const std::function<void()>& work) {
  const pid_t thread = ::gettid();
  const auto leave = [this](const pid_t* own) {
    set_policy(0, SCHED_BATCH);
    const std::scoped_lock lock(mutex_);
    yielding_.erase(*own);
  };
  const std::unique_ptr<const pid_t, decltype(leave)> guard(&thread, leave);
  bool yields = false;
  {
    const std::scoped_lock lock(mutex_);
    yields = may_yield_ && monotonic_ns() - starved_ns_ > kReprieveNs;
    if (yields) {
      Yielding& own = yielding_[thread] = {0, clock_ns(CLOCK_THREAD_CPUTIME_ID), monotonic_ns()};
      ::pthread_getcpuclockid(::pthread_self(), &own.clock);
    }
  }
  set_policy(0, yields ? SCHED_IDLE : SCHED_BATCH);
  work();
}

void SpareTime::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (may_yield_ && !changed_.wait_for(lock, stop, std::chrono::nanoseconds(kPatienceNs),
                                          [&] { return stop.stop_requested(); })) {
    const int64_t now_ns = monotonic_ns();
    for (auto& [thread, state] : yielding_) {
      if (now_ns - state.since_ns < kPatienceNs) continue;
      const int64_t used_ns = clock_ns(state.clock);
      if (used_ns - state.used_ns < kLeastProgressNs) {
        set_policy(thread, SCHED_BATCH);
        starved_ns_ = now_ns;
      }
      state = {state.clock, used_ns, now_ns};
    }
  }
}

}  // namespace microflow
