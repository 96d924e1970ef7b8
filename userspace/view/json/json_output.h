// The JSON documents. Their keys are a contract: add, never rename.
#pragma once

#include <string>
#include <vector>

#include "recording/replay_result.h"

namespace microflow {

// `quantiles` are added to the four that are always there.
std::string report_json(const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles);
std::string replay_json(const ReplayResult& result, const std::vector<Quantile>& quantiles);
std::string calls_json(const std::vector<FunctionSummary>& functions);

}  // namespace microflow
