// Lists a function's slow calls and its stalls together.
#pragma once

#include <vector>

#include "model/results/tail_findings.h"
#include "model/summary.h"

namespace microflow {

// The slowest first. A stall in a call that was also timed is part of that call's event.
std::vector<SlowEvent> slow_events(const FunctionSummary& summary);

}  // namespace microflow
