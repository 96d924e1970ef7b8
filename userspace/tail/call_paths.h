// The way that slow calls went. In a path, the call is the last frame of depth 0; any before it are
// its thread's history.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "recording/summary.h"

namespace microflow {

// Why a slow call has no path, by call.
using MissingPaths = std::map<RowId, std::string>;

// From an Intel PT trace that `perf record` made during the recording. It replaces the path of each
// tail that the trace has. Fails if perf cannot read the file, or the file holds no trace.
MissingPaths add_pt_paths(const std::string& perf_data, std::span<FunctionSummary> functions,
                          int64_t before_ns);

// From a replay, for those of the slowest `count` tails that have no path.
MissingPaths add_replayed_paths(Recording& recording, FunctionSummary& function, size_t count);

}  // namespace microflow
