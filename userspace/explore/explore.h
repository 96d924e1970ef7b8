// The `explore` command finds inputs that take a function down each of its paths, and times them.
#pragma once

#include "base/progress.h"
#include "explore/search/options.h"
#include "model/results/explore_result.h"

namespace microflow {

ExploreResult explore(const ExploreOptions& options, Progress& progress);

}  // namespace microflow
