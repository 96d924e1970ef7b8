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
  // `patience_ns` is the most that it spends on waiting and on measurements that it throws away.
  OwnCore(uint32_t dispatch_width, int64_t patience_ns)
      : dispatch_width_(dispatch_width), patience_ns_(patience_ns) {}

  // Repeats `measure` until the core was ours both before and after it, or patience has run out.
  template <typename Measure>
  auto undisturbed(Measure measure) {
    for (;;) {
      const int64_t began_ns = monotonic_ns();
      if (should_wait()) {
        sleep_ns(kMillisecond);
      } else {
        bring_up_to_speed();
        auto result = measure();
        if (!should_wait()) return result;
      }
      patience_ns_ -= monotonic_ns() - began_ns;
    }
  }

  static void bring_up_to_speed();
  bool gave_up() const { return gave_up_; }

 private:
  bool should_wait();

  uint32_t dispatch_width_;
  int64_t patience_ns_;
  bool gave_up_ = false;
};

}  // namespace microflow
