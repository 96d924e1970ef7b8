// The entry point of `perf microflow why`. It finds the handlers, times them with `record --tail`,
// and then captures the function that the worst one's slow calls lead to.
#pragma once

#include <functional>

#include "base/progress.h"
#include "model/results/why_result.h"
#include "record/plan/options.h"

namespace microflow {

// `record`'s options, with the defaults of `why`. The trigger of --tail must remain a quantile.
RecordOptions default_why_options();

// Calls `on_answer` when the recording is complete. Returns the exit status of a launched command,
// or else 0.
int why(RecordOptions options, Progress& progress,
        const std::function<void(const WhyResult&)>& on_answer);

}  // namespace microflow
