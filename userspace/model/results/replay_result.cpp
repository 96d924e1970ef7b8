#include "model/results/replay_result.h"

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
  // Runs can agree exactly just because the timer is coarse, so the interval extends at least one
  // timer step each way.
  const double step = latency.resolution();
  return std::pair(std::max(0.0, std::min(across->first, *pooled - step)),
                   std::max(across->second, *pooled + step));
}

ReplayClock ReplayResult::clock() const {
  if (!ns_per_cycle) return {};
  double uncertainty_ns = 0;
  for (const FunctionReplay& function : functions) {
    for (const ScenarioResult& scenario : function.scenarios)
      uncertainty_ns = std::max(uncertainty_ns, scenario.latency.resolution());
  }
  return {ns_per_cycle, uncertainty_ns, shared_core_share};
}

void ComparedEffects::add(const Difference& difference) {
  const auto known = std::ranges::find(differences, difference.name, &Difference::name);
  if (known == differences.end()) return differences.push_back(difference);
  const uint64_t count = known->calls + 1;
  if (difference.is_wrong && !known->is_wrong) *known = difference;
  known->calls = count;
}

}  // namespace microflow
