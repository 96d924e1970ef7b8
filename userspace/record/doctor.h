#pragma once

#include <vector>

#include "recording/survey.h"

namespace microflow {

// What this machine can do, found by trying it where that is possible.
std::vector<Finding> examine_machine();

}  // namespace microflow
