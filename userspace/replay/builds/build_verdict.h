// Turns the timings of two builds into a comparison and an exit status.
#pragma once

#include <vector>

#include "model/results/replay_result.h"
#include "replay/scenarios/options.h"

namespace microflow {

// One call's time in each run.
struct PairedCall {
  std::vector<double> baseline_ns;
  std::vector<double> new_ns;
};

// `resolution_ns` is the least difference that the timer can show.
std::vector<BuildResult::SlowerCall> find_slower_calls(const std::map<RowId, PairedCall>& calls,
                                                       double resolution_ns);

// Compares each scenario, judges the gate, and sets the exit status. The gate is on `gated`, or on
// the prediction if that is empty.
void judge_builds(const ReplayOptions& options, const std::vector<Scenario>& gated,
                  ReplayResult& result);

}  // namespace microflow
