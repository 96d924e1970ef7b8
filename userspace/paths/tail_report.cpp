#include "paths/tail_report.h"

#include <algorithm>

#include "base/error.h"
#include "paths/pt/pt_paths.h"

namespace microflow {

MissingPaths prepare_tails(Recording& recording, std::vector<FunctionSummary>& functions,
                           const TailQuery& query, size_t count) {
  if (query.call) {
    for (FunctionSummary& function : functions)
      std::erase_if(function.tails, [&](const Tail& tail) { return tail.call != *query.call; });
    std::erase_if(functions,
                  [](const FunctionSummary& function) { return function.tails.empty(); });
    if (functions.empty())
      fail("{} has no slow call {}; `report --tails` lists them", recording.path(), *query.call);
  }
  MissingPaths missing;
  if (!query.perf_data.empty()) missing = add_pt_paths(query.perf_data, functions, query.before_ns);
  for (FunctionSummary& function : functions) {
    if (!function.tails.empty()) missing.merge(add_replayed_paths(recording, function, count));
  }
  return missing;
}

}  // namespace microflow
