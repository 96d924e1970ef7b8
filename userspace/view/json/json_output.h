// The JSON documents of `report` and `replay`. Users depend on their keys, so keys may be added but
// never renamed.
#pragma once

#include <string>
#include <vector>

#include "model/results/replay_result.h"

namespace microflow {

// `quantiles` are reported in addition to the four default ones.
std::string report_json(const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles);
std::string replay_json(const ReplayResult& result, const std::vector<Quantile>& quantiles);
std::string calls_json(const std::vector<FunctionSummary>& functions);

}  // namespace microflow
