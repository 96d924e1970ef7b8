#include "replay/fit/tail_split.h"

#include <algorithm>
#include <cmath>

namespace microflow {

std::optional<TailSplit> split_tail(const FunctionSummary& production, const Distribution& hot,
                                    const Distribution& fitted) {
  constexpr double kP99 = 0.99;
  const Distribution& all = production.latency;
  const auto total_ns = all.quantile(kP99);
  const auto own_ns = production.comparable_latency().quantile(kP99);
  const auto fitted_ns = fitted.quantile(kP99);
  if (!total_ns || !own_ns || !fitted_ns || !hot.has_samples_for(kP99)) return std::nullopt;
  TailSplit split{.p99_ns = *total_ns,
                  .input_ns = std::clamp(hot.unchecked_quantile(kP99), 0.0, *fitted_ns)};
  split.state_ns = *fitted_ns - split.input_ns;
  split.includes_system_calls = production.user_latency.count() > 0;
  if (split.includes_system_calls || production.undisturbed_latency.count() > 0)
    split.system_ns = std::max(*total_ns - *own_ns, 0.0);
  const auto weight_from_p99 = [&](const Distribution& latency) {
    return latency.total_weight() * (1 - latency.share_up_to(std::nextafter(*total_ns, 0)));
  };
  for (const auto& [cause, latency] : production.disturbed_latency) {
    if (const double weight = weight_from_p99(latency); weight > 0)
      split.causes[cause] = std::min(weight / weight_from_p99(all), 1.0);
  }
  return split;
}

}  // namespace microflow
