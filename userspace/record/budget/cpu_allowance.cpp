#include "record/budget/cpu_allowance.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"

namespace microflow {
namespace {

// The budget is for what each thread loses, and the recorder's time is spread over at least two
// CPUs.
constexpr double kSharePerBudget = 3;
// Programs that wait for each other leave this much idle time, in gaps too short to be of much use.
constexpr double kUnusableIdleShare = 0.15;
constexpr double kRepaymentNs = kSecond;
// The most that can be saved up. A recording starts with this much, to store the program's files.
constexpr double kMostCreditNs = 100 * kMillisecond;

}  // namespace

CpuAllowance::CpuAllowance(std::optional<double> budget, bool has_idle_cpu)
    : least_share_(kSharePerBudget * budget.value_or(1)),
      spare_share_(has_idle_cpu ? 1 : 0),
      credit_ns_(kMostCreditNs) {}

void CpuAllowance::spend(int64_t duration_ns, int64_t used_ns) {
  credit_ns_ = std::min(kMostCreditNs, credit_ns_ + rate() * static_cast<double>(duration_ns) -
                                           static_cast<double>(used_ns));
  unobserved_ns_ += duration_ns;
  unobserved_used_ns_ += used_ns;
  total_ns_ += duration_ns;
  if (is_host_busy()) busy_ns_ += duration_ns;
}

void CpuAllowance::observe(double free_idle_share, double any_idle_share) {
  gap_share_ = std::min(any_idle_share / 2, least_share_ * 0.75);
  if (unobserved_ns_ == 0) return;
  const double used_share = static_cast<double>(std::exchange(unobserved_used_ns_, 0)) /
                            static_cast<double>(std::exchange(unobserved_ns_, 0));
  // What was used of the spare share would have been idle too. If that was a mistake, no idle time
  // is left now, and the share shrinks at each step.
  const double would_be_idle =
      std::clamp(used_share - least_share_, 0.0, spare_share_) + free_idle_share;
  spare_share_ = std::clamp(would_be_idle - kUnusableIdleShare, 0.0, 1.0);
}

double CpuAllowance::share() const { return std::max(0.0, rate() + credit_ns_ / kRepaymentNs); }

}  // namespace microflow
