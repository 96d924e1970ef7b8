// Explains where the cycles of recorded calls go: times them natively in one scenario, puts the
// model through the same motions, and tries the model's causes on the real CPU.
#pragma once

#include <string>

#include "base/clock.h"
#include "recording/explain_result.h"
#include "replay/replay.h"

namespace microflow {

struct ExplainOptions {
  // Which calls to run, and how. It has at most one scenario.
  ReplayOptions replay;
  std::string source_directory;   // for files that are not where they were compiled
  uint32_t graph_steps = 20000;   // of each call
  int64_t wait_ns = 5 * kSecond;  // in all, for the core to be free
  bool wants_graphs = false;      // even if they are not to be stored
  bool wants_stacks = false;
};

ExplainResult explain(const ExplainOptions& options, Progress& progress);

}  // namespace microflow
