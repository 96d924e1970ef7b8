// The entry point of `perf microflow watch`.
#pragma once

#include "base/progress.h"
#include "watch/options.h"

namespace microflow {

// Returns when the time is up, a signal says so, or a PID or a command has ended. The result is
// the command's exit status, or 0. It fails only for what is wrong from the start.
int watch(WatchOptions options, Progress& progress);

}  // namespace microflow
