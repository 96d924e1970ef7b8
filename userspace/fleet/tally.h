// Adds up the latencies in many recordings. It reads no calls, and its memory does not depend on
// the number of files.
#pragma once

#include <map>
#include <string>

#include "model/results/fleet_result.h"
#include "recording/collection.h"

namespace microflow {

using TotalsByHost = std::map<std::string, FleetTotals>;
using TotalsByValue = std::map<std::string, TotalsByHost>;
// By function. Functions of one name are taken to be the same, and so are a function's copies.
using Tally = std::map<std::string, TotalsByValue>;

struct TallyOptions {
  std::string function;  // empty for all
  std::string by;        // without a label, or for a run that lacks it, the value is empty
  bool keeps_hosts_apart = false;  // otherwise the host's name is empty
};

// Fails if no recording has the function, or none has the label.
Tally tally(Collection& collection, const TallyOptions& options);

FleetTotals sum_of_hosts(const TotalsByHost& hosts);

// Everything but the counts and the latencies.
FleetTotals describe_run(Recording& recording, const Run& run, const RunTimes& times);

// The latencies that tally() gave as `totals` for one function, value and host, cut into `count`
// equal stretches of time.
std::vector<PooledLatency> tally_stretches(Collection& collection, const std::string& function,
                                           const std::string& by, const std::string& value,
                                           const FleetTotals& totals, size_t count);

// Whether the label's values are builds, which follow each other in time.
inline bool is_build_label(const std::string& key) { return key == "build" || key == "build_id"; }

// The error for a function that none of the recordings has.
[[noreturn]] void fail_without_function(Collection& collection, const std::string& name);

}  // namespace microflow
