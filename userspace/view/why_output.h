// The output of `why`, as text and as JSON.
#pragma once

#include <string>

#include "model/results/why_result.h"

namespace microflow {

std::string why_text(const WhyResult& result);
std::string why_json(const WhyResult& result);

}  // namespace microflow
