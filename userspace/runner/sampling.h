// Notes which instruction a timer finds a call at, for comparison with production's profile. A
// signal does that without the privilege that perf events may need.
#pragma once

#include "runner/protocol.h"

namespace microflow::runner {

// While it lasts, samples go into Shared::samples if Shared::sample_period_us is set.
class ScopedSampling {
 public:
  explicit ScopedSampling(const Shared& shared) : period_us_(shared.sample_period_us) {
    if (period_us_ != 0) set_timer(period_us_);
  }
  ScopedSampling(const ScopedSampling&) = delete;
  ScopedSampling& operator=(const ScopedSampling&) = delete;
  ~ScopedSampling() {
    if (period_us_ != 0) set_timer(0);
  }

 private:
  static void set_timer(int64_t period_us);

  int64_t period_us_;
};

// For the timer's signal.
void note_sample(uint64_t instruction);

}  // namespace microflow::runner
