// Computes an instruction's cost on a core: LLVM's figures, corrected where they are wrong or
// incomplete.
#pragma once

#include "explain/core/scheduling_model.h"

namespace microflow {

InstructionCost cost_on(const CoreParameters& core, const SchedulingModel& model,
                        const TracedInstruction& traced);

// Macro-fuses a comparison or arithmetic instruction with the branch after it, if the core would.
void fuse_if_possible(const CoreParameters& core, DecodedInstruction& first,
                      DecodedInstruction& branch);

}  // namespace microflow
