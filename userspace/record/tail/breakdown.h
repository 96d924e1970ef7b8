#pragma once

#include <cstdint>

#include "recording/tail.h"
#include "timeline.h"

namespace microflow {

struct CallTimes {
  int64_t start_ns = 0;    // on the monotonic clock
  int64_t end_ns = 0;      // likewise
  int64_t latency_ns = 0;  // what is left of that without the probes' cost
};

// Fills in a tail's causes, which add up to the latency, and its spans.
void break_down(const mf_timeline_event& event, CallTimes times, Tail& tail);

}  // namespace microflow
