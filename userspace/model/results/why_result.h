// What `why` has found out.
#pragma once

#include "model/results/tail_findings.h"
#include "model/summary.h"
#include "stats/distribution.h"

namespace microflow {

struct Handler {
  FunctionSummary summary;
  TailFindings tail;

  double calls_per_second() const {
    return 1e9 * summary.latency.total_weight() / std::max(summary.times.duration_ns, 1.0);
  }
};

struct WhyResult {
  Quantile quantile;
  std::vector<Handler> handlers;            // never empty; the one with the worst tail first
  std::optional<FunctionSummary> captured;  // the culprit, or else that handler
  std::vector<std::string> doubts;          // sentences
  std::vector<std::string> next;            // commands for a shell
  std::string file;
};

}  // namespace microflow
