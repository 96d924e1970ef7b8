#pragma once

#include <cstdint>
#include <ctime>

namespace microflow {

// Measures the time-stamp counter against the system clock, from its construction on.
class TickRate {
 public:
  TickRate();
  double ns_per_tick() const;
  // When the counter had that value a moment ago, on CLOCK_MONOTONIC.
  static int64_t monotonic_ns_at(uint64_t ticks, double ns_per_tick);

 private:
  struct Reading {
    int64_t ns;
    uint64_t ticks;
  };
  static Reading read_both(clockid_t clock = CLOCK_MONOTONIC_RAW);

  Reading start_;
};

// Measured once, since that takes a while.
double ns_per_tick();

}  // namespace microflow
