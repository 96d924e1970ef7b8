#pragma once

#include <vector>

#include "model/results/survey.h"

namespace microflow {

// Whether `record --tail` and `--pt` can work here, found by starting them for a moment.
std::vector<Finding> examine_tail_support();

}  // namespace microflow
