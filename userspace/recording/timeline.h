#pragma once

#include <vector>

#include "recording/recording.h"
#include "stats/distribution.h"

namespace microflow {

// One or more neighbouring intervals.
struct TimeSlice {
  double start_ns = 0;  // since the run began
  double end_ns = 0;
  bool was_probed = false;
  Distribution latency;  // less the probe floor
};

// In order of time. About `most_slices` at most, and none much shorter than its intervals allow.
std::vector<TimeSlice> read_timeline(Recording& recording, const Function& function,
                                     size_t most_slices);

}  // namespace microflow
