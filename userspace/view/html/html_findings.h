// The findings about a function's slow calls, and their flame graphs.
#pragma once

#include "model/results/tail_findings.h"
#include "view/html/html_markup.h"

namespace microflow {

// `notes` are sentences to go below the findings.
Html findings_card(const std::string& conclusion, const TailFindings& tail,
                   const std::vector<std::string>& notes);
// Empty if no stacks were sampled.
Html flame_card(const TailFindings& tail);

}  // namespace microflow
