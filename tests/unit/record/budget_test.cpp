#include <sys/eventfd.h>

#include "../property.h"
#include "base/clock.h"
#include "record/budget/cpu_allowance.h"
#include "record/budget/governor.h"

namespace microflow {
namespace {

// The target loses `rate` of each window, which changes now and then.
PROPERTY(WindowPlanner, HoldsTheBudgetAndTheCap, ()) {
  const Limits limits{pick(1, 100) / 1000.0, pick(0, 2) == 0 ? 1 : pick(1, 500) / 1000.0};
  WindowPlanner planner(limits, pick(0, 1000));
  Usage total;
  double rate = 0;
  for (int64_t next_change_ns = 0; total.duration_ns < 300 * kSecond;) {
    if (total.duration_ns >= next_change_ns) {
      rate = pick(0, 3) == 0 ? 0 : pick(1, 1000) / 1000.0;
      next_change_ns += 10 * kSecond;
    }
    const Window window = planner.next();
    const auto length_ns = static_cast<int64_t>(
        std::min(static_cast<double>(window.length_ns),
                 static_cast<double>(window.cost_limit_ns) / std::max(rate, 1e-9)));
    const int64_t attaching_ns = window.gap_ns > 0 ? 200 * kMicrosecond : 0;
    const Usage usage{window.gap_ns + attaching_ns + length_ns, attaching_ns + length_ns, length_ns,
                      attaching_ns + static_cast<int64_t>(rate * static_cast<double>(length_ns))};
    planner.account(usage);
    total += usage;
  }
  const auto share = [&](int64_t ns) {
    return static_cast<double>(ns) / static_cast<double>(total.duration_ns);
  };
  RC_ASSERT(share(total.cost_ns) <= 1.02 * limits.budget.value());
  RC_ASSERT(share(total.probed_ns) <= 1.02 * limits.max_probed);
  RC_ASSERT(share(total.admitted_ns) >= 0.4 * std::min(limits.budget.value(), limits.max_probed));
}

// The share of a CPU that a recorder uses in a minute, if it takes all that it is allowed, on a
// host where that share of a CPU would be idle without it.
double share_used(double budget, double idle_share) {
  constexpr int64_t kStepNs = 10 * kMillisecond;
  constexpr int kSteps = 6000;
  CpuAllowance allowance(budget, idle_share > 0.8);
  double total = 0;
  for (int step = 1; step <= kSteps; ++step) {
    const double share = std::min(allowance.share(), 1.0);
    allowance.spend(kStepNs, static_cast<int64_t>(share * kStepNs));
    const double left = std::max(idle_share - share, 0.0);
    if (step % 25 == 0) allowance.observe(left, left);
    total += share;
  }
  return total / kSteps;
}

TEST(CpuAllowance, IsSmallOnABusyHostAndFollowsTheIdleTimeOtherwise) {
  EXPECT_NEAR(share_used(0.01, 0), 0.03, 0.003);
  EXPECT_NEAR(share_used(0.05, 0), 0.15, 0.005);
  EXPECT_LT(share_used(0.01, 0.1), 0.06);
  EXPECT_NEAR(share_used(0.01, 0.5), 0.35, 0.05);
  EXPECT_GT(share_used(0.01, 1), 0.8);
}

// Probes in a make-believe target, which notes what is done to them as a string of letters:
// A for attach, D for detach, X for detach_now, and + and - for admitting calls.
class NotedProbes : public ProbeSwitch {
 public:
  std::atomic<bool> has_debugger = false;
  std::atomic<bool> fails_to_attach = false;
  std::atomic<int64_t> cost_per_window_ns = 0;
  // Each time that calls are counted, one more has returned.
  mutable std::atomic<int64_t> running_calls = 0;
  std::atomic<bool> was_detached_under_a_call = false;

  std::string steps() const {
    const std::scoped_lock lock(mutex_);
    return steps_;
  }
  void wait_for(char step, int64_t count = 1) const {
    while (std::ranges::count(steps(), step) < count) sleep_ns(kMillisecond);
  }

  void prepare() override {}
  void attach() override {
    if (fails_to_attach) fail("no more links");
    cost_ns_ = cost_per_window_ns.load();
    note('A');
  }
  int64_t detach() override {
    was_detached_under_a_call = was_detached_under_a_call || running_calls > 0;
    note('D');
    return 0;
  }
  void detach_now() override { note('X'); }
  void admit_calls(bool admits) override { note(admits ? '+' : '-'); }
  int64_t begin_period(int64_t /*cost_limit_ns*/) override { return cost_ns_.exchange(0); }
  int64_t period_cost_ns() const override { return cost_ns_; }
  bool is_past_limit() const override { return false; }
  int alarm_fd() const override { return silent_.get(); }
  bool take_alarms() override { return false; }
  uint64_t calls_in_flight() const override { return running_calls > 0 ? running_calls-- : 0; }
  void drop_dead_calls() override {}
  void give_up_on_calls() override {}
  void end_window() override {}
  uint32_t switch_histograms() override { return set_++ % 2; }
  std::optional<ProbeHazard> find_hazard() const override {
    return has_debugger ? std::optional(ProbeHazard{10, 20}) : std::nullopt;
  }

 private:
  void note(char step) {
    const std::scoped_lock lock(mutex_);
    if (!steps_.ends_with(step)) steps_ += step;
  }

  mutable std::mutex mutex_;
  std::string steps_;
  std::atomic<int64_t> cost_ns_ = 0;
  uint32_t set_ = 0;
  UniqueFd silent_{::eventfd(0, EFD_CLOEXEC)};
};

int64_t no_other_cost() { return 0; }

TEST(Governor, AdmitsCallsOnlyWhileTheProbesAreInAndChargesEveryWindow) {
  NotedProbes probes;
  probes.cost_per_window_ns = 30 * kMillisecond;
  Governor governor({.budget = 0.25}, probes, no_other_cost);
  governor.start();
  probes.wait_for('D', 2);
  const Usage usage = governor.stop().usage;
  EXPECT_TRUE(probes.steps().starts_with("A+")) << probes.steps();
  EXPECT_EQ(probes.steps().find("+D"), std::string::npos) << probes.steps();
  EXPECT_EQ(probes.steps().find("D+"), std::string::npos) << probes.steps();
  EXPECT_GE(usage.cost_ns, std::ranges::count(probes.steps(), 'A') * probes.cost_per_window_ns);
  EXPECT_LE(usage.admitted_ns, usage.probed_ns);
}

TEST(Governor, WithoutABudgetAttachesOnceAndLetsRunningCallsReturn) {
  NotedProbes probes;
  probes.cost_per_window_ns = kSecond;
  Governor governor({.budget = std::nullopt}, probes, no_other_cost);
  governor.start();
  governor.request_stretch();
  std::optional<Stretch> first;
  while (!(first = governor.take_stretch())) sleep_ns(kMillisecond);
  probes.running_calls = 2;
  EXPECT_NE(governor.stop().histogram_set, first->histogram_set);
  EXPECT_EQ(probes.steps(), "A+-D");
  EXPECT_FALSE(probes.was_detached_under_a_call);
}

TEST(Governor, TakesTheProbesOutForADebuggerAndLeavesThemOut) {
  NotedProbes probes;
  Governor governor({.budget = std::nullopt}, probes, no_other_cost);
  governor.start();
  probes.has_debugger = true;
  while (!governor.hazard()) sleep_ns(kMillisecond);
  EXPECT_EQ(governor.hazard()->tracer, 20);
  governor.stop();
  governor.start();
  governor.stop();
  EXPECT_EQ(probes.steps(), "A+-D-");
}

TEST(Governor, PassesOnAFailureToAttach) {
  NotedProbes probes;
  probes.fails_to_attach = true;
  EXPECT_EQ(error_from([&] { Governor({}, probes, no_other_cost).start(); }), "no more links");
  EXPECT_EQ(probes.steps(), "X");
}

}  // namespace
}  // namespace microflow
