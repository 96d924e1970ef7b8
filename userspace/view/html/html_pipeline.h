#pragma once

#include "recording/explain_result.h"
#include "view/html_markup.h"

namespace microflow {

// A row for each step around the graph's focus, with a bar from its fetch to its commit.
Html pipeline_card(const ExplainResult& result, const CallGraph& graph);

}  // namespace microflow
