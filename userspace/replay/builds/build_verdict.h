// What the timings of two builds come to.
#pragma once

#include <vector>

#include "replay/replay.h"

namespace microflow {

// One call's time in each run.
struct PairedCall {
  std::vector<double> baseline_ns;
  std::vector<double> new_ns;
};

// `resolution_ns` is the least difference that the timer can show.
std::vector<BuildResult::SlowerCall> find_slower_calls(const std::map<RowId, PairedCall>& calls,
                                                       double resolution_ns);

// Compares each scenario, judges the gate on `gated`, and sets the exit status.
void judge_builds(const ReplayOptions& options, const std::vector<Scenario>& gated,
                  ReplayResult& result);

}  // namespace microflow
