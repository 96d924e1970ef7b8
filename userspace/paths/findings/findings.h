// Says where the time goes by which a function's slow calls exceed its typical ones.
#pragma once

#include "model/results/tail_findings.h"
#include "model/summary.h"

namespace microflow {

// A smaller share of the excess time is not worth reporting.
inline constexpr double kLeastFindingShare = 0.04;

// The slow calls are those over the --tail that the function was recorded with.
TailFindings find_tail_causes(const FunctionSummary& summary);

// Likewise, but with the findings that do not stand out from this one run's noise, and without
// intervals or stacks. It is for adding up many runs.
TailFindings split_excess_time(const FunctionSummary& summary);

}  // namespace microflow
