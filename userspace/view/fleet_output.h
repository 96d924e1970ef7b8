// The output of `report` on many recordings, as text, JSON and HTML.
#pragma once

#include <string>
#include <vector>

#include "model/results/fleet_result.h"

namespace microflow {

std::string fleet_text(const FleetReport& report, const std::vector<Quantile>& quantiles);
std::string fleet_json(const FleetReport& report, const std::vector<Quantile>& quantiles);
std::string fleet_html(const FleetReport& report, const std::vector<Quantile>& quantiles);

std::string fleet_tails_text(const FleetTails& tails);
std::string fleet_tails_json(const FleetTails& tails);

// "30 runs on 2 hosts, from ... to ...".
std::string fleet_extent(const FleetTotals& totals);
// A label's value, shortened if it is an ID.
std::string shown_value(const std::string& value);
// "2,000 calls on 3 hosts", or without the host if there is only one.
std::string calls_and_hosts(const FleetTotals& totals);

}  // namespace microflow
