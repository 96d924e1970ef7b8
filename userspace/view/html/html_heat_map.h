#pragma once

#include "recording/summary.h"
#include "view/html_markup.h"

namespace microflow {

// Latency over time, from the histogram of each interval.
Html heat_map_card(Recording& recording, const FunctionSummary& summary);

}  // namespace microflow
