// The `explain` command finds where the cycles of recorded calls go. It times the calls natively in
// one scenario, models them in the same scenario, and tests the model's causes on the real CPU.
#pragma once

#include <string>

#include "base/clock.h"
#include "model/results/explain_result.h"
#include "replay/replay.h"

namespace microflow {

struct ExplainOptions {
  // Which calls to run, and how. It has at most one scenario.
  ReplayOptions replay;
  std::string source_directory;   // for files that are not where they were compiled
  uint32_t graph_steps = 20000;   // the most steps to store in each call's graph
  int64_t wait_ns = 5 * kSecond;  // the total time to wait for the core's other thread to be idle
  bool wants_graphs = false;      // build the graphs even if there is no output file
  bool wants_stacks = false;
};

ExplainResult explain(const ExplainOptions& options, Progress& progress);

}  // namespace microflow
