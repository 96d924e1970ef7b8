// `report` on many recordings: their latencies, or their slow calls.
#pragma once

#include "model/results/fleet_result.h"
#include "recording/collection.h"

namespace microflow {

// `function` and `by` may be empty. Groups are ranked by the highest of `quantiles` that they all
// have enough calls for.
FleetReport report_fleet(Collection& collection, const std::string& function, const std::string& by,
                         const std::vector<Quantile>& quantiles);

FleetTails report_fleet_tails(Collection& collection, const std::string& function,
                              const std::string& by);

}  // namespace microflow
