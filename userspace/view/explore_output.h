// The output of `explore`, as text and as JSON.
#pragma once

#include <string>

#include "model/results/explore_result.h"

namespace microflow {

std::string explore_text(const ExploreResult& result);
std::string explore_json(const ExploreResult& result);

}  // namespace microflow
