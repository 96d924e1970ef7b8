// Converts the runner's time-stamp counter readings to nanoseconds and cycles.
#pragma once

#include <cstdint>
#include <vector>

#include "os/tick_rate.h"

namespace microflow {

struct TimerCost {
  double ticks = 0;
  double uncertainty_ticks = 0;
};

// The timer's own cost, from timings of an empty function. There must be at least one.
TimerCost estimate_timer_cost(std::vector<double> ticks);

// Turns timings into nanoseconds.
struct Clock {
  double ns_per_tick = 0;
  TimerCost timer;
  double ticks_per_cycle = 0;  // an estimate, from a chain of dependent adds

  // The ticks are a TimingSession's timer_ticks() and chain_ticks().
  Clock(const TickRate& rate, const std::vector<double>& timer_ticks,
        const std::vector<double>& chain_ticks);

  double ns(double ticks) const { return (ticks - timer.ticks) * ns_per_tick; }
  double ns_per_cycle() const { return ticks_per_cycle * ns_per_tick; }
  double resolution_ns() const { return timer.uncertainty_ticks * ns_per_tick; }
};

}  // namespace microflow
