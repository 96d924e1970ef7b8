// Level-1 top-down: what became of the slots in which the CPU could have issued an operation.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "model/results/replay_result.h"
#include "os/counter.h"

namespace microflow {

struct TopDownMethod {
  CounterEvents events;  // to be counted together, in this order
  // Nothing if the counts do not add up.
  std::function<std::optional<TopDown>(const EventCounts&)> evaluate;
};

// For the CPU with that signature, whose PMU is described in the directory `pmu`.
std::optional<TopDownMethod> find_top_down(const std::string& pmu,
                                           const std::string& cpu_signature);

}  // namespace microflow
