// Plans when probes are attached, so that they cost a set share of a thread's time.
//
// Cost is paid from a credit that grows at the budget's rate. A window's length and the gap before
// it are fixed from earlier windows alone. If they depended on the calls in the window itself,
// weighting it by the time it stands for would favour some calls over others.
#pragma once

#include <cstdint>
#include <optional>
#include <random>

#include "record/plan/options.h"

namespace microflow {

struct Window {
  int64_t gap_ns = 0;  // the wait before the window; with 0, the probes stay attached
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

  // Records what one window and the gap before it have used.
  void account(const Usage& usage);
  Window next();
  // What the probes may cost while we wait for the calls still in flight after a window. Past this,
  // those calls are given up.
  int64_t drain_cost_limit_ns() const;
  int64_t drain_time_limit_ns(int64_t next_gap_ns) const;

 private:
  // An amount that is earned at `rate` and spent by windows.
  struct Account {
    double rate = 0;
    double credit_ns = 0;
    // The numerator of a moving average of spending per admitted nanosecond.
    double spent_per_admitted = 0;

    void update(const Usage& usage, int64_t spent_ns, double most_ns);
  };

  double burst_ns() const;

  Limits limits_;
  Account cost_;
  Account probed_;
  double admitted_ns_ = 0;  // the denominator of both accounts' moving averages
  std::mt19937_64 random_;
};

}  // namespace microflow
