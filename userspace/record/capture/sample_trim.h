// Cuts a sample down to the memory that there is a reason to keep.
#pragma once

#include "collect/probe_plan.h"
#include "collect/sample_reader.h"

namespace microflow {

// Keeps what the arguments' types name, and the rest only where it lies on the call's pages.
void trim_buffers(Sample& sample, const FunctionPlan& plan);

}  // namespace microflow
