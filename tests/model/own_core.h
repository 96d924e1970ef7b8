// Keeps two things out of native timings that have nothing to do with the code being timed.
//
// A guest cannot see who has the other thread of its core, and code that is bound by throughput
// takes up to twice as long while somebody does. A run of nops shows it.
//
// After lighter work, Zen 3 runs loads and stores up to 60% slower, at the same clock, and takes
// some milliseconds of them to come up to speed.
#pragma once

#include <cstdint>

#include "base/clock.h"

namespace microflow {

class OwnCore {
 public:
  explicit OwnCore(uint32_t dispatch_width) : dispatch_width_(dispatch_width) {}

  // Repeats `measure` until the core was ours both before and after it, or patience has run out.
  template <typename Measure>
  auto undisturbed(Measure measure) {
    for (;;) {
      while (is_shared()) sleep_ns(kMillisecond);
      bring_up_to_speed();
      auto result = measure();
      if (!is_shared()) return result;
    }
  }

  bool gave_up() const { return gave_up_; }

 private:
  bool is_shared();
  static void bring_up_to_speed();

  uint32_t dispatch_width_;
  int64_t deadline_ns_ = monotonic_ns() + 30 * kSecond;
  bool gave_up_ = false;
};

}  // namespace microflow
