// Prepares the slow calls that `report --tails` shows.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "paths/replayed_paths.h"

namespace microflow {

struct TailQuery {
  std::optional<RowId> call;
  std::string perf_data;  // an Intel PT trace of the same run; empty for none
  int64_t before_ns = 0;
};

// Narrows `functions` to the requested call, if any, and finds paths: from the Intel PT trace if
// there is one, and otherwise by replaying each function's `count` slowest calls.
MissingPaths prepare_tails(Recording& recording, std::vector<FunctionSummary>& functions,
                           const TailQuery& query, size_t count);

}  // namespace microflow
