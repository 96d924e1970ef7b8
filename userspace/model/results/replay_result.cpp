#include "recording/replay_result.h"

#include <algorithm>

namespace microflow {

std::optional<std::pair<double, double>> ScenarioResult::interval(double fraction) const {
  const auto pooled = latency.quantile(fraction);
  std::vector<double> values;
  for (const Distribution& run : runs) {
    if (run.count() > 0) values.push_back(run.unchecked_quantile(fraction));
  }
  const auto across = interval_of_mean(values);
  if (!pooled || !across) return std::nullopt;
  // Runs can agree exactly only because the counter is coarse.
  const double step = latency.resolution();
  return std::pair(std::max(0.0, std::min(across->first, *pooled - step)),
                   std::max(across->second, *pooled + step));
}

}  // namespace microflow
