// `explain --binary`: explains another build on the recorded calls, and says where the cycles
// moved.
#pragma once

#include "explain/explainer.h"

namespace microflow {

// Both builds get the calls and states of `recorded`. Fails, with the reason, if the new build
// cannot run them or gives other results.
void explain_new_build(const ExplainContext& context, const Function& function,
                       CallSample& recorded, RecordedObjects& objects, Recording& recording,
                       ExplainResult& result);

}  // namespace microflow
