// What a FunctionSummary leaves out, for the commands that hand over a whole recording.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "model/summary.h"
#include "recording/recording.h"

namespace microflow {

// One function's calls in one interval, on all CPUs.
struct IntervalLatency {
  int64_t start_ns = 0;  // since the run began
  int64_t duration_ns = 0;
  // Less the probe floor. Its weights add up to an estimate of all calls, probed or not.
  Distribution latency;
};

// Visits the intervals in order of time, leaving out those in which no call could have been timed.
void for_each_interval(Recording& recording, const FunctionSummary& summary,
                       const std::function<void(const IntervalLatency&)>& visit);

std::vector<Run> all_runs(Recording& recording);
// The others, such as a replay, have only results for these runs' calls.
std::vector<Run> runs_with_functions(Recording& recording);

struct RecordedProcess {
  int pid = 0;
  std::string executable;
};

// By address space.
std::map<RowId, RecordedProcess> recorded_processes(Recording& recording);

void for_each_execution(Recording& recording, RowId function,
                        const std::function<void(RowId run, const Execution&)>& visit);

}  // namespace microflow
