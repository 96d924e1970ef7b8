// Cuts a sample down to the memory that there is a reason to keep.
#pragma once

#include "record/backend/sample_source.h"
#include "record/plan/probe_plan.h"

namespace microflow {

// Keeps the bytes of each buffer that the argument's type covers. Bytes that were copied on a guess
// are kept only where they lie on a page that the call touched.
void trim_buffers(Sample& sample, const FunctionPlan& plan);

}  // namespace microflow
