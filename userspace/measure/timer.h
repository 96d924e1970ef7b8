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

// Turns timings into nanoseconds.
struct Clock {
  double ns_per_tick = 0;
  TimerCost timer;
  double ticks_per_cycle = 0;  // an estimate, from a chain of dependent adds

  // From a session's timings of its tools.
  Clock(const TickRate& rate, const std::vector<double>& timer_ticks,
        const std::vector<double>& chain_ticks);

  double ns(double ticks) const { return (ticks - timer.ticks) * ns_per_tick; }
  double ns_per_cycle() const { return ticks_per_cycle * ns_per_tick; }
  double resolution_ns() const { return timer.uncertainty_ticks * ns_per_tick; }
};

}  // namespace microflow
