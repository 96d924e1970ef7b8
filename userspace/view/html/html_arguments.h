// The chart of latency against the values of arguments.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/summary.h"
#include "view/html/html_curves.h"

namespace microflow {

// The latency of each captured call, as timed in production or in one replay scenario.
struct CallTimings {
  std::string name;
  LineStyle style;
  std::map<RowId, double> ns;
  double resolution_ns = 0;
};

CallTimings production_timings(const FunctionSummary& summary, const LineStyle& style);

// Plots latency against each numeric argument, member or length that varies. The dots come from the
// first entry of `timings` that has measurable calls, and every such entry gets a line of medians.
// Returns empty markup if no input varies.
Html argument_card(const FunctionSummary& summary, std::vector<CallTimings> timings);

}  // namespace microflow
