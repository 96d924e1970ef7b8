// Finds the paths of slow calls by replaying them, for when there is no Intel PT trace.
#pragma once

#include "model/summary.h"
#include "paths/tree/path_cut.h"
#include "recording/recording.h"

namespace microflow {

// Replays those of the `count` slowest calls that have no path yet, and sets their paths. Returns
// the reason for each call that could not be replayed.
MissingPaths add_replayed_paths(Recording& recording, FunctionSummary& function, size_t count);

}  // namespace microflow
