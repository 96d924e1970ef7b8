// Extracts the paths of slow calls from an Intel PT trace.
#pragma once

#include <span>
#include <string>

#include "model/summary.h"
#include "paths/tree/blackout.h"
#include "paths/tree/path_cut.h"

namespace microflow {

// Sets the path of each slow call that appears in `perf_data`, a trace that `perf record` made
// during the recording. Returns why the other calls have none. Fails if perf cannot read the file,
// or if the file holds no trace.
MissingPaths add_pt_paths(const std::string& perf_data, std::span<FunctionSummary> functions,
                          int64_t before_ns, std::span<const Blackout> blackouts = {});

}  // namespace microflow
