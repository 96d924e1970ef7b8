// What `explain` prints.
#pragma once

#include <string>
#include <vector>

#include "model/results/explain_result.h"

namespace microflow {

// Without `shows_all`, code that takes next to no time is left out.
std::string explain_text(const ExplainResult& result, const std::vector<Quantile>& quantiles,
                         bool shows_all);
std::string explain_json(const ExplainResult& result, const std::vector<Quantile>& quantiles);
std::string explain_html(const ExplainResult& result, const std::vector<Quantile>& quantiles,
                         bool shows_all);
// Returns folded stacks for a flame graph. The values are cycles, summed over all explained calls.
std::string explain_folded(const ExplainResult& result);

}  // namespace microflow
