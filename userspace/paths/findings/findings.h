// Says where the time goes by which a function's slow calls exceed its typical ones.
#pragma once

#include "model/results/tail_findings.h"
#include "model/summary.h"

namespace microflow {

// The slow calls are those over the --tail that the function was recorded with.
TailFindings find_tail_causes(const FunctionSummary& summary);

}  // namespace microflow
