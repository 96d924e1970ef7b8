#include "replay/tail_verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"
#include "replay/replay.h"

namespace microflow {
namespace {

std::optional<double> median_in(Scenario scenario, const FunctionReplay& replayed) {
  const auto found =
      std::ranges::find(replayed.scenarios, name_of(scenario), &ScenarioResult::name);
  if (found == replayed.scenarios.end() || found->latency.count() == 0) return std::nullopt;
  return std::max(found->latency.unchecked_quantile(0.5), found->latency.resolution());
}

std::optional<std::string> obstacle_to_verdict(const Call& call, const Verdict& verdict,
                                               const FunctionReplay& replayed) {
  if (!can_be_timed(verdict.status))
    return fmt::format("it cannot be replayed ({}: {})", name_of(verdict.status), verdict.detail);
  if (verdict.wrote_long_lived && call.is_live())
    return "it changed long-lived data, so its replay may do other work than it did";
  if (replayed.calls_with_emulated_syscalls > 0) return "its system calls are only emulated";
  if (!median_in(Scenario::kBest, replayed))
    return "that takes the scenario `best`, on the recorded arguments";
  return std::nullopt;
}

}  // namespace

TailVerdict judge_tail(const Tail& tail, const Verdict& verdict, const FunctionReplay& replayed) {
  const auto latency_ns = static_cast<double>(tail.latency_ns());
  const CauseShare& main = tail.causes.front();
  const std::string seen =
      fmt::format("In production it took {}, of which {} {}{}.", format_duration(latency_ns),
                  format_duration(static_cast<double>(main.duration_ns)), name_of(main.cause),
                  main.detail.empty() ? "" : " (" + main.detail + ")");
  if (const auto obstacle =
          obstacle_to_verdict(replayed.production.call(tail.call), verdict, replayed))
    return {"none", fmt::format("No verdict on call {}: {}. {}", tail.call, *obstacle, seen)};

  const double best_ns = median_in(Scenario::kBest, replayed).value_or(0);
  const double cold_ns = median_in(Scenario::kAdverse, replayed).value_or(0);
  const auto say = [&](const char* kind, const char* finding, const std::string& more = "") {
    return TailVerdict{kind, fmt::format("{} call {} takes {} here with everything warm{}. {}",
                                         finding, tail.call, format_duration(best_ns), more, seen)};
  };
  if (2 * best_ns >= latency_ns) return say("input", "The input is slow by itself:");
  if (tail.threshold_ns > 0 && best_ns >= static_cast<double>(tail.threshold_ns))
    return say("both", "The input is slow, and the environment made it slower:");
  const std::string cold =
      cold_ns > 0 ? fmt::format(", and {} with everything cold", format_duration(cold_ns)) : "";
  if (main.cause == Cause::kOnCpu && 2 * cold_ns >= latency_ns)
    return say("cold-state", "The input is slow only on cold caches and predictors:", cold);
  return say("environment", "The input is not slow; the environment made it so:", cold);
}

}  // namespace microflow
