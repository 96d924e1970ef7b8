// What a replay's clock was like, kept among its run's labels. The runs of one replay follow each
// other too closely to show that the CPU's speed has changed since another.
#pragma once

#include <optional>

#include "recording/replay_result.h"

namespace microflow {

struct ReplayClock {
  std::optional<double> ns_per_cycle;
  std::optional<double> uncertainty_ns;  // of the timer
  std::optional<double> shared_core_share;
};

void label_with_clock(Run& run, const ReplayClock& clock);
void label_with_clock(Run& run, const ReplayResult& result);
ReplayClock clock_of(const Run& run);

}  // namespace microflow
