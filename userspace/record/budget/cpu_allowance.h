// Decides how much CPU time the recorder may use to capture calls.
//
// Time in which a CPU would be idle is free. On a host that has none, whatever the recorder uses is
// taken from the programs there, so it gets only a small share, in proportion to the budget.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace microflow {

// Shares are of one CPU.
class CpuAllowance {
 public:
  // Without a budget, the recorder may use all that it can.
  CpuAllowance(std::optional<double> budget, bool has_idle_cpu);

  // In the last `duration_ns`, the recorder has used `used_ns`.
  void spend(int64_t duration_ns, int64_t used_ns);
  // The shares of the time since the last call for which the idlest CPU was idle: of those where
  // the target's calls do not run, and of all.
  void observe(double free_idle_share, double any_idle_share);
  bool is_host_busy() const { return spare_share_ == 0 && least_share_ < 1; }

  // What may be used from now on. It is less while there is overspending to make up for.
  double share() const;
  // Whether the recorder was short of idle time for most of the run.
  bool was_host_busy() const { return 2 * busy_ns_ > total_ns_; }

 private:
  double rate() const { return least_share_ + std::max(spare_share_, gap_share_); }

  double least_share_;
  double spare_share_;
  double gap_share_ = 0;  // a part of the short gaps between other programs' work
  double credit_ns_;
  int64_t unobserved_ns_ = 0;
  int64_t unobserved_used_ns_ = 0;
  int64_t busy_ns_ = 0;
  int64_t total_ns_ = 0;
};

}  // namespace microflow
