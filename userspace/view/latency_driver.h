#pragma once

#include <optional>
#include <string>

#include "recording/summary.h"
#include "stats/dependence.h"

namespace microflow {

// The argument, member or length that a function's latency goes with most.
struct LatencyDriver {
  std::string name;
  Dependence dependence;  // a median of 0 is under the probe floor
  std::string lowest_values;
  std::string highest_values;
};

std::optional<LatencyDriver> find_latency_driver(const FunctionSummary& summary);

}  // namespace microflow
