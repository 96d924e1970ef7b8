// Decides what a held call's shadow run is worth, from what happened during its hold.
#pragma once

#include <map>

#include "record/backend/sample_source.h"
#include "sandbox/verification.h"

namespace microflow {

// Gives each system call on the tape the time that the probes measured for it. Returns the numbers
// of those that production's call made and that are not on the tape.
std::vector<int> add_kernel_times(Tape& tape, const std::vector<SeenSystemCall>& seen);

// `contended` has the lines that others have been seen to write while a thread was held.
Verdict judge_hold(const Sample& sample, const CheckedCall& checked,
                   const std::map<Address, LineMask>& contended);

}  // namespace microflow
