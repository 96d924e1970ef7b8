// Measures the offset between perf's clock and CLOCK_MONOTONIC.
//
// perf timestamps Intel PT with the scheduler's clock, while BPF reads CLOCK_MONOTONIC. To relate
// the two, a thread renames itself between two readings of CLOCK_MONOTONIC. That makes the kernel
// emit a perf record with a timestamp that must lie between the readings.
#pragma once

#include <cstdint>

#include "base/file.h"

namespace microflow {

struct ClockOffset {
  int64_t ns = 0;              // perf's clock minus CLOCK_MONOTONIC
  int64_t uncertainty_ns = 0;  // the largest possible error, in either direction
};

// Measures the offset several times and returns the most precise result. NTP may slew the clocks
// apart by up to 500 µs a second, so call this within milliseconds of the time to be converted.
ClockOffset pair_clocks();

// Measures the offset repeatedly. It keeps its perf event open, because opening the first event on
// a machine takes milliseconds. Only the thread that created it may use it.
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
