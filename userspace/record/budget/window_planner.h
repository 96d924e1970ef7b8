// Plans when probes are attached, so that they cost a set share of a thread's time.
//
// Cost is paid from a credit that grows at the budget's rate. A window's length and the gap before
// it are fixed from earlier windows alone. If they depended on the calls in the window itself,
// weighting it by the time it stands for would favour some calls over others.
#pragma once

#include <cstdint>
#include <optional>
#include <random>

namespace microflow {

struct Limits {
  // The share of any one thread's time that recording may take. Nothing for no limit.
  std::optional<double> budget = 0.01;
  // The share of the time for which probes may be attached.
  double max_probed = 1;
};

struct Window {
  int64_t gap_ns = 0;  // before it; with none, the probes stay
  int64_t length_ns = 0;
  int64_t cost_limit_ns = 0;  // it ends early at this cost; 0 for no limit
};

// What a stretch of time has been used for.
struct Usage {
  int64_t duration_ns = 0;
  int64_t probed_ns = 0;
  int64_t admitted_ns = 0;
  int64_t cost_ns = 0;

  Usage& operator+=(const Usage& more);
};

class WindowPlanner {
 public:
  WindowPlanner(Limits limits, uint64_t seed);

  // Tells of one window, with the gap before it.
  void account(const Usage& usage);
  Window next();
  // What calls that are still running after a window may cost before they are given up.
  int64_t drain_cost_limit_ns() const;
  int64_t drain_time_limit_ns(int64_t next_gap_ns) const;

 private:
  // An amount that is earned at `rate` and spent by windows.
  struct Account {
    double rate = 0;
    double credit_ns = 0;
    double spent_per_admitted = 0;  // a moving average's numerator

    void update(const Usage& usage, int64_t spent_ns, double most_ns);
  };

  double burst_ns() const;

  Limits limits_;
  Account cost_;
  Account probed_;
  double admitted_ns_ = 0;  // the denominator
  std::mt19937_64 random_;
};

}  // namespace microflow
