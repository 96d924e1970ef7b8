// The checks that `doctor` makes of the kernel, our privileges and the CPU.
#pragma once

#include <vector>

#include "base/error.h"
#include "model/results/survey.h"

namespace microflow {

// What this machine can do, found by trying it where that is possible.
std::vector<Finding> examine_machine();

// Turns a failed check into a finding. The error's cause is the detail, and its hint is the fix.
Finding finding_from(const std::string& name, Finding::State state, const Error& error);

}  // namespace microflow
