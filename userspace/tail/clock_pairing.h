// perf stamps Intel PT with the scheduler's clock, and BPF reads CLOCK_MONOTONIC. To pair them, a
// thread makes the kernel stamp an event of its own between two readings of CLOCK_MONOTONIC.
#pragma once

#include <cstdint>

#include "base/file.h"

namespace microflow {

struct ClockOffset {
  int64_t ns = 0;              // perf's clock less CLOCK_MONOTONIC
  int64_t uncertainty_ns = 0;  // a bound, either way
};

// The tightest of several pairs. NTP may slew the clocks apart by up to 500 µs a second, so pair
// them within milliseconds of the time that is to be converted.
ClockOffset pair_clocks();

// For pairing often: opening the first perf event of a machine takes milliseconds, and this keeps
// its own open. Only the thread that made it may use it.
class ClockPairing {
 public:
  ClockPairing();

  ClockOffset measure();

 private:
  int64_t last_stamp();

  UniqueFd event_;
  MemoryMapping ring_;
};

}  // namespace microflow
