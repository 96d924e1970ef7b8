#include "record/budget/window_planner.h"

#include <algorithm>
#include <vector>

#include "base/clock.h"

namespace microflow {
namespace {

// Attaching takes about a tenth of this, so a shorter window would be mostly overhead.
constexpr double kShortestWindowNs = kMillisecond;
constexpr double kCycleNs = 200 * kMillisecond;
// While the probes stay attached, the next window is planned this often.
constexpr int64_t kSliceNs = 50 * kMillisecond;
// The share of the budget that is planned for. A trap's cost is measured with warm caches, and the
// target's traps are often cold.
constexpr double kMargin = 0.95;
// Each window multiplies the history in the moving averages by this.
constexpr double kMemory = 0.8;

}  // namespace

Usage& Usage::operator+=(const Usage& more) {
  duration_ns += more.duration_ns;
  probed_ns += more.probed_ns;
  admitted_ns += more.admitted_ns;
  cost_ns += more.cost_ns;
  return *this;
}

WindowPlanner::WindowPlanner(Limits limits, uint64_t seed) : limits_(limits), random_(seed) {
  cost_.rate = kMargin * limits.budget.value_or(1);

  probed_.rate = limits.max_probed;
}

// The most credit that can be saved up, and so about the longest stall.
double WindowPlanner::burst_ns() const {
  return std::max(kShortestWindowNs, 2 * cost_.rate * kCycleNs);
}

void WindowPlanner::Account::update(const Usage& usage, int64_t spent_ns, double most_ns) {
  credit_ns = std::min(most_ns, credit_ns + rate * static_cast<double>(usage.duration_ns) -
                                    static_cast<double>(spent_ns));
  spent_per_admitted = kMemory * spent_per_admitted + static_cast<double>(spent_ns);
}

void WindowPlanner::account(const Usage& usage) {
  // After a quiet spell, the averages would take many windows to notice that the load is back.
  const double expected_ns = admitted_ns_ > 0 ? cost_.spent_per_admitted / admitted_ns_ *
                                                    static_cast<double>(usage.admitted_ns)
                                              : 0;
  if (static_cast<double>(usage.cost_ns) > std::max(10 * expected_ns, burst_ns() / 2)) {
    admitted_ns_ = cost_.spent_per_admitted = probed_.spent_per_admitted = 0;
  }
  cost_.update(usage, usage.cost_ns, burst_ns());
  probed_.update(usage, usage.probed_ns, limits_.max_probed * kCycleNs);
  admitted_ns_ = kMemory * admitted_ns_ + static_cast<double>(usage.admitted_ns);
}

Window WindowPlanner::next() {
  std::vector<const Account*> accounts;
  if (limits_.budget) accounts.push_back(&cost_);
  if (limits_.max_probed < 1) accounts.push_back(&probed_);
  const auto per_admitted = [&](const Account& account) {
    return admitted_ns_ > 0       ? account.spent_per_admitted / admitted_ns_
           : &account == &probed_ ? 1
                                  : 0;
  };
  double duty = 1;
  for (const Account* account : accounts) {
    duty = std::min(duty, account->rate / std::max(per_admitted(*account), 1e-12));
  }
  const double length_ns = duty < 1 ? std::max(kShortestWindowNs, duty * kCycleNs) : kSliceNs;
  double gap_ns = 0;
  for (const Account* account : accounts) {
    // The gap lasts until the credit covers this window, plus any debt that earlier ones left.
    const double price_ns = per_admitted(*account) * length_ns - std::min(0.0, account->credit_ns);
    gap_ns = std::max(gap_ns, price_ns / account->rate - length_ns);
  }
  // The gap is randomized, so that windows cannot fall in step with anything periodic in the
  // target.
  gap_ns *= std::uniform_real_distribution(0.5, 1.5)(random_);
  if (admitted_ns_ == 0) gap_ns = 0;
  const double limit_ns = std::max(burst_ns(), 3 * per_admitted(cost_) * length_ns);
  return {static_cast<int64_t>(gap_ns), static_cast<int64_t>(length_ns),
          limits_.budget ? static_cast<int64_t>(limit_ns) : 0};
}

int64_t WindowPlanner::drain_time_limit_ns(int64_t next_gap_ns) const {
  if (limits_.max_probed == 1) return std::max(next_gap_ns, static_cast<int64_t>(kCycleNs));
  return std::max(20 * kMillisecond, static_cast<int64_t>(limits_.max_probed * kSecond));
}

int64_t WindowPlanner::drain_cost_limit_ns() const {
  return limits_.budget ? static_cast<int64_t>(5 * burst_ns()) : 0;
}

}  // namespace microflow
