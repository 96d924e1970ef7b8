// Explains a change in the tail by comparing where the slowest calls of each side spent their time.
//
// The same share of calls is taken from both sides. With a common latency threshold, all of a
// call's time would count as new as soon as the call crossed it. A side may have too few snapshots
// for that share. Its histogram then gives the time of the missing calls, and the bounds allow for
// that time belonging to any cause.
#pragma once

#include <optional>
#include <vector>

#include "model/results/diff_result.h"
#include "model/tail.h"
#include "stats/latencies.h"

namespace microflow {

struct WatchedTail {
  std::vector<const Tail*> snapshots;  // of the slowest calls
  double calls = 0;                    // the number of calls that were watched
  const Latencies* latencies = nullptr;
};

// Nothing if neither side has a snapshot.
std::optional<TailShift> explain_tail_shift(WatchedTail a, WatchedTail b);

}  // namespace microflow
