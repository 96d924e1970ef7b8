#pragma once

#include <string>
#include <vector>

#include "recording/replay_result.h"

namespace microflow {

std::string replay_text(const ReplayResult& result, const std::vector<Quantile>& quantiles);

}  // namespace microflow
