// The entry point of `perf microflow record`.
#pragma once

#include <functional>

#include "base/progress.h"
#include "record/plan/options.h"

namespace microflow {

// Fails if the options contradict each other, or ask for what this machine lacks.
void check_options(const RecordOptions& options);

// Records until the time is up, the target ends or a signal says so. Calls `on_written` with the
// file's size once it is complete. Returns the exit status of a launched command, or else 0.
int record(RecordOptions options, Progress& progress,
           const std::function<void(uint64_t)>& on_written);

}  // namespace microflow
