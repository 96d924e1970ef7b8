// Divides a slow call's latency among its causes, from the kernel events that BPF saw.
#pragma once

#include <cstdint>

#include "model/tail.h"
#include "timeline.h"

namespace microflow {

struct CallTimes {
  int64_t start_ns = 0;    // on the monotonic clock
  int64_t end_ns = 0;      // likewise
  int64_t latency_ns = 0;  // the time between the two, less the probe floor
};

// Fills in a tail's causes, which add up to the latency, and its spans.
void break_down(const mf_timeline_event& event, CallTimes times, Tail& tail);

// For a held call, of whose kernel events only the system calls are known.
void break_down_held(const Call& call, int64_t latency_ns, Tail& tail);

}  // namespace microflow
