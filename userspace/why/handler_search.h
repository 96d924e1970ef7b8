// Samples a running program for a few seconds, to find what is worth timing.
#pragma once

#include "base/progress.h"
#include "os/stop_signals.h"
#include "record/plan/options.h"

namespace microflow {

struct HandlerSearch {
  std::vector<std::string> functions;  // as `record -e` takes them
  pid_t process = 0;                   // one that runs the first
  double generated_share = 0;          // of the time on the CPU, the part in a JIT's code
};

// The target first, then the other processes and all their descendants.
std::vector<pid_t> all_processes(const TargetOptions& target);

// It takes `shortest_ns`, or up to twice that if the program does little. Fails, with the reason,
// if it finds nothing or is interrupted.
HandlerSearch search_for_handlers(const RecordOptions& options, int64_t shortest_ns,
                                  StopSignals& signals, Progress& progress);

}  // namespace microflow
