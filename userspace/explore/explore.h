#pragma once

#include "base/progress.h"
#include "explore/options.h"
#include "view/explore_result.h"

namespace microflow {

ExploreResult explore(const ExploreOptions& options, Progress& progress);

}  // namespace microflow
