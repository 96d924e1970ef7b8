// The heat map of latency over time.
#pragma once

#include "model/summary.h"
#include "recording/recording.h"
#include "view/html/html_markup.h"

namespace microflow {

// Draws the heat map from the histogram of each recorded interval.
Html heat_map_card(Recording& recording, const FunctionSummary& summary);

}  // namespace microflow
