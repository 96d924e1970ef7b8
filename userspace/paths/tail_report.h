// What `report --tails` works out from a recording.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tail/call_paths.h"

namespace microflow {

struct TailQuery {
  std::optional<RowId> call;
  std::string perf_data;  // an Intel PT trace of the same run; empty for none
  int64_t before_ns = 0;
};

// Narrows `functions` to the call that is asked for, and gives the slowest `count` their paths.
MissingPaths prepare_tails(Recording& recording, std::vector<FunctionSummary>& functions,
                           const TailQuery& query, size_t count);

}  // namespace microflow
