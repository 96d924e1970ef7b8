// The pipeline diagram on the page of `explain`.
#pragma once

#include "model/results/explain_result.h"
#include "view/html/html_markup.h"

namespace microflow {

// Draws a row for each step near the graph's focus, with a bar from its fetch to its commit.
Html pipeline_card(const ExplainResult& result, const CallGraph& graph);
// Shows how full the window and its queues are, over the whole of that call.
Html occupancy_card(const CallGraph& graph);

}  // namespace microflow
