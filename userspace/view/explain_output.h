// What `explain` prints.
#pragma once

#include <string>
#include <vector>

#include "recording/explain_result.h"

namespace microflow {

// Without `shows_all`, code that takes next to no time is left out.
std::string explain_text(const ExplainResult& result, const std::vector<Quantile>& quantiles,
                         bool shows_all);
std::string explain_json(const ExplainResult& result, const std::vector<Quantile>& quantiles);
std::string explain_html(const ExplainResult& result, const std::vector<Quantile>& quantiles,
                         bool shows_all);
// In cycles of all the explained calls together.
std::string explain_folded(const ExplainResult& result);

}  // namespace microflow
