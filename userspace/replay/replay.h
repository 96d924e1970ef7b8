// The entry point of `perf microflow replay`.
#pragma once

#include <optional>
#include <vector>

#include "base/progress.h"
#include "model/results/replay_result.h"
#include "recording/recording.h"
#include "replay/scenarios/options.h"

namespace microflow {

// The functions that `options` ask for and that have memory to run calls on. Fails if there are
// none.
std::vector<FunctionSummary> choose_functions(Recording& recording, const ReplayOptions& options);
// The latencies given with --fit-to, if any.
std::optional<Distribution> imported_fit_target(const ReplayOptions& options, Progress& progress);
void warn_about_cpu(const Host& recorded, const Host& here, Progress& progress);

ReplayResult replay(ReplayOptions options, Progress& progress);

}  // namespace microflow
