// The entry point of `perf microflow record`.
#pragma once

#include <functional>

#include "base/progress.h"
#include "os/launch.h"
#include "os/process.h"
#include "os/stop_signals.h"
#include "record/plan/options.h"

namespace microflow {

// Fails if the options contradict each other, or ask for what this machine lacks.
void check_options(const RecordOptions& options);

struct RecordOutcome {
  int exit_status = 0;  // of a launched command
  bool was_interrupted = false;
};

// Records until the time is up, the target ends or a signal says so. Calls `on_written` with the
// file's size once it is complete.
RecordOutcome record(RecordOptions options, Progress& progress,
                     const std::function<void(uint64_t)>& on_written);

// Waits for a launched command to end, unless the user has interrupted it. Returns its exit status,
// or 0 if it is still running.
int await_command(LaunchedCommand& command, const Process& process, StopSignals& signals,
                  bool was_interrupted, Progress& progress);

}  // namespace microflow
