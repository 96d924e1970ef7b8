// What an instruction costs the core: LLVM's figures, and what they leave out.
#pragma once

#include "mfir/scheduling_model.h"

namespace microflow {

InstructionCost cost_on(const CoreParameters& core, const SchedulingModel& model,
                        const TracedInstruction& traced);

// Makes one operation of a comparison and the branch after it, if the core does.
void fuse_if_possible(const CoreParameters& core, DecodedInstruction& first,
                      DecodedInstruction& branch);

}  // namespace microflow
