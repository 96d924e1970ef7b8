// Why the tail moved: where the slowest calls of each side spent their time.
//
// The same share of calls is taken from both sides, since a common threshold would count all of a
// call's time as new once it crossed it. A side may have too few snapshots for that share. Its
// histogram then gives the time of the missing calls, any of which may belong to any cause.
#pragma once

#include <optional>
#include <vector>

#include "recording/diff_result.h"
#include "recording/tail.h"
#include "stats/latencies.h"

namespace microflow {

struct WatchedTail {
  std::vector<const Tail*> snapshots;  // of the slowest calls
  double calls = 0;                    // among which they were the slowest
  const Latencies* latencies = nullptr;
};

// Nothing if neither side has a snapshot.
std::optional<TailShift> explain_tail_shift(WatchedTail a, WatchedTail b);

}  // namespace microflow
