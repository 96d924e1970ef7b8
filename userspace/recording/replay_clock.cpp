#include "recording/replay_clock.h"

#include <algorithm>
#include <charconv>

namespace microflow {
namespace {

constexpr const char* kCycleLabel = "ns_per_cycle";
constexpr const char* kTimerLabel = "timer_uncertainty_ns";
constexpr const char* kSharingLabel = "shared_core_share";

std::optional<double> clock_label(const Run& run, const char* key, double least, double most) {
  const auto label = run.labels.find(key);
  if (label == run.labels.end()) return std::nullopt;
  double value = -1;
  std::from_chars(label->second.data(), label->second.data() + label->second.size(), value);
  return value >= least && value <= most ? std::optional(value) : std::nullopt;
}

}  // namespace

void label_with_clock(Run& run, const ReplayClock& clock) {
  if (clock.ns_per_cycle) run.labels[kCycleLabel] = fmt::format("{:.4g}", *clock.ns_per_cycle);
  if (clock.uncertainty_ns) run.labels[kTimerLabel] = fmt::format("{:.4g}", *clock.uncertainty_ns);
  if (clock.shared_core_share)
    run.labels[kSharingLabel] = fmt::format("{:.2f}", *clock.shared_core_share);
}

void label_with_clock(Run& run, const ReplayResult& result) {
  if (!result.ns_per_cycle) return;
  double uncertainty_ns = 0;
  for (const FunctionReplay& function : result.functions) {
    for (const ScenarioResult& scenario : function.scenarios)
      uncertainty_ns = std::max(uncertainty_ns, scenario.latency.resolution());
  }
  label_with_clock(run, ReplayClock{result.ns_per_cycle, uncertainty_ns, result.shared_core_share});
}

ReplayClock clock_of(const Run& run) {
  return {clock_label(run, kCycleLabel, 1e-6, 1e6), clock_label(run, kTimerLabel, 1e-6, 1e6),
          clock_label(run, kSharingLabel, 0, 1)};
}

}  // namespace microflow
