#include "recording/replay_clock.h"

#include <algorithm>
#include <charconv>

namespace microflow {
namespace {

constexpr const char* kCycleLabel = "ns_per_cycle";
constexpr const char* kTimerLabel = "timer_uncertainty_ns";

std::optional<double> clock_label(const Run& run, const char* key) {
  const auto label = run.labels.find(key);
  if (label == run.labels.end()) return std::nullopt;
  double ns = 0;
  std::from_chars(label->second.data(), label->second.data() + label->second.size(), ns);
  return ns > 1e-6 && ns < 1e6 ? std::optional(ns) : std::nullopt;
}

}  // namespace

void label_with_clock(Run& run, const ReplayClock& clock) {
  if (clock.ns_per_cycle) run.labels[kCycleLabel] = fmt::format("{:.4g}", *clock.ns_per_cycle);
  if (clock.uncertainty_ns) run.labels[kTimerLabel] = fmt::format("{:.4g}", *clock.uncertainty_ns);
}

void label_with_clock(Run& run, const ReplayResult& result) {
  if (!result.ns_per_cycle) return;
  double uncertainty_ns = 0;
  for (const FunctionReplay& function : result.functions) {
    for (const ScenarioResult& scenario : function.scenarios)
      uncertainty_ns = std::max(uncertainty_ns, scenario.latency.resolution());
  }
  label_with_clock(run, ReplayClock{result.ns_per_cycle, uncertainty_ns});
}

ReplayClock clock_of(const Run& run) {
  return {clock_label(run, kCycleLabel), clock_label(run, kTimerLabel)};
}

}  // namespace microflow
