#include "replay/fit/fit_target.h"

#include "base/units.h"

namespace microflow {

FitTarget choose_fit_target(const FunctionSummary& production,
                            const std::optional<Distribution>& application,
                            const std::set<RowId>& replayed) {
  // If this share of the calls is replayed, the histogram of all calls is a better target than the
  // sample's own latencies.
  constexpr double kNearlyAll = 0.98;
  // With less, even a median may belong to other calls than those that are replayed.
  constexpr double kEnough = 0.9;

  Distribution own;
  own.set_resolution(production.latency.resolution());
  double all_weight = 0;
  double replayed_weight = 0;
  for (const Call& call : production.calls) {
    if (!stands_for_production(call.origin)) continue;
    all_weight += call.weight;
    if (!replayed.contains(call.id)) continue;
    replayed_weight += call.weight;
    // Sampling slows a patched function's call far more than timing does.
    if (call.raw_latency_ns && production.function.probes != ProbeMethod::kPatch)
      own.add(call.latency_ns.value_or(0), call.weight);
  }
  const Distribution& probed = production.comparable_latency();
  // The uncertainty of the probe floor is mostly that cold traps take longer than it.
  FitTarget target{{application.value_or(probed), application ? 0 : probed.resolution()},
                   all_weight > 0 ? replayed_weight / all_weight : 1};
  target.has_own_tail = !application && &probed != &production.latency;
  if (target.replayed_share >= kEnough) target.profile = production.profile;
  const std::string share = format_percentage(target.replayed_share);
  if (target.replayed_share < kNearlyAll && !application && own.has_samples_for(0.9)) {
    target.latency = std::move(own);
    target.is_partial = true;
    target.has_own_tail = false;
  } else if (target.replayed_share < kEnough) {
    target.obstacle = fmt::format(
        "only {} of production's calls replay, and {}", share,
        application        ? "--fit-to has the latencies of all"
        : own.count() == 0 ? "held or patched calls have no latencies of their own to fit to"
                           : fmt::format("a fit to those takes {}", samples_needed(0.9)));
    return target;
  }
  target.obstacle = obstacle_to_fitting(target.latency);
  return target;
}

}  // namespace microflow
