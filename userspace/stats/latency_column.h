#pragma once

#include <string>

#include "stats/distribution.h"

namespace microflow {

// Reads one latency a line: in nanoseconds, unless it has a unit. The first line may be a title.
Distribution read_latency_column(const std::string& path);

}  // namespace microflow
