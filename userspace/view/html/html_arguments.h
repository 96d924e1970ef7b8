#pragma once

#include <map>
#include <string>
#include <vector>

#include "recording/summary.h"
#include "view/html_curves.h"

namespace microflow {

// One way of timing the captured calls.
struct CallTimings {
  std::string name;
  LineStyle style;
  std::map<RowId, double> ns;
  double resolution_ns = 0;
};

CallTimings production_timings(const FunctionSummary& summary, const LineStyle& style);

// Latency against each numeric argument, member or length that varies: a dot for each call of the
// first timings that resolve any, and a line of medians for all. Nothing if none varies.
Html argument_card(const FunctionSummary& summary, std::vector<CallTimings> timings);

}  // namespace microflow
