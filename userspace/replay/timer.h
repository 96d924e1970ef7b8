#pragma once

#include <cstdint>
#include <vector>

namespace microflow {

// Measures the time-stamp counter against the system clock, from its construction on.
class TickRate {
 public:
  TickRate();
  double ns_per_tick() const;

 private:
  struct Reading {
    int64_t ns;
    uint64_t ticks;
  };
  static Reading read_both();

  Reading start_;
};

struct TimerCost {
  double ticks = 0;
  double uncertainty_ticks = 0;
};

// From timings of an empty function, which must not be empty.
TimerCost estimate_timer_cost(std::vector<double> ticks);

}  // namespace microflow
