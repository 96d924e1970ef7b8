// Finds the input that best predicts a function's latency.
#pragma once

#include <optional>
#include <string>

#include "model/summary.h"
#include "stats/dependence.h"

namespace microflow {

// The argument, member or length with which a function's latency is most strongly associated.
struct LatencyDriver {
  std::string name;
  Dependence dependence;  // a median of 0 means too short for probes to measure
  std::string lowest_values;
  std::string highest_values;
  std::vector<std::string> twins;  // that vary with it, so that the calls cannot tell them apart
};

// With `of_tail`, it finds the one that best tells the slow calls from the sampled ones.
std::optional<LatencyDriver> find_latency_driver(const FunctionSummary& summary,
                                                 bool of_tail = false);

}  // namespace microflow
