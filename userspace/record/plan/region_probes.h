// Chooses the instructions at which a region is probed.
//
// Not every instruction can carry a probe, so an end may have to move to a neighbour in its basic
// block. The region is then what lies between the probes, for timing and for replay alike. A pass
// is known by the stack address of its host function's return address, which the unwind table gives
// at every instruction.
#pragma once

#include "record/plan/probe_plan.h"

namespace microflow {

// For each end and each escape.
std::vector<Choices> region_exit_choices(const FunctionPlan& plan);
// These depend on the exits that have been chosen.
Choices region_start_choices(const FunctionPlan& plan);

// Fills in the rest of the plan, once its probes have been chosen.
void settle_region(FunctionPlan& plan);

// Does all of that for uprobes. Fails, with the reason, if an end cannot be probed.
void plan_region_uprobes(FunctionPlan& plan);

}  // namespace microflow
