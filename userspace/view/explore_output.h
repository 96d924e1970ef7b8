#pragma once

#include <string>

#include "view/explore_result.h"

namespace microflow {

std::string explore_text(const ExploreResult& result);
std::string explore_json(const ExploreResult& result);

}  // namespace microflow
