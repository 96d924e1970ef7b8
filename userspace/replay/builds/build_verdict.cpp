#include "replay/builds/build_verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"
#include "replay/builds/prediction.h"

namespace microflow {
namespace {

constexpr double kDefaultMinVerified = 0.95;

void add_doubt(const FunctionReplay& function, const ScenarioResult& scenario,
               std::vector<std::string>& doubts) {
  if (scenario.reason.empty() || (scenario.comparison && scenario.left_out == 0)) return;
  doubts.push_back(fmt::format("{} is unavailable for {} calls of {}: {}", scenario.name,
                               scenario.comparison ? "some" : "the",
                               function.production.function.name, scenario.reason));
}

void add_doubts(const FunctionReplay& function, const BuildResult& build, double least,
                std::vector<std::string>& doubts) {
  const std::string& name = function.production.function.name;
  if (!build.incompatibility.empty()) return doubts.push_back(build.incompatibility);
  const auto require = [&](uint64_t count, uint64_t of, const char* which) {
    if (static_cast<double>(count) >= least * static_cast<double>(of)) return;
    doubts.push_back(fmt::format(
        "only {} of {} of {}{} verified in both builds, and --min-verified is {}",
        format_count(count), count_of(of, "call"), name, which, format_percentage(least)));
  };
  for (const ComparedEffects::Difference& difference : build.effects.differences) {
    if (difference.is_ignored) continue;
    doubts.push_back(fmt::format("the builds may differ in `{}`, which --ignore-writes can accept",
                                 difference.name));
  }
  require(build.compared, function.replayed.total(), "");
  require(build.tail_compared, function.tail_calls, " above production's p99");
  if (build.with_new_system_calls > 0) {
    doubts.push_back(
        fmt::format("in {} of {}, the new build makes other system calls than the baseline, "
                    "which replay cannot time",
                    count_of(build.with_new_system_calls, "call"), name));
  }
}

}  // namespace

std::vector<BuildResult::SlowerCall> find_slower_calls(const std::map<RowId, PairedCall>& calls,
                                                       double resolution_ns) {
  constexpr double kLeastRatio = 1.2;
  constexpr size_t kLeastRuns = 4;
  std::vector<BuildResult::SlowerCall> slower;
  for (const auto& [id, call] : calls) {
    const size_t runs = call.new_ns.size();
    size_t slower_runs = 0;
    for (size_t run = 0; run < runs; ++run)
      slower_runs +=
          call.new_ns[run] > kLeastRatio * call.baseline_ns[run] + 2 * resolution_ns ? 1 : 0;
    if (runs >= kLeastRuns && slower_runs + 1 >= runs)
      slower.push_back({id, median(call.baseline_ns), median(call.new_ns)});
  }
  std::ranges::sort(slower, {}, [](const auto& each) { return each.baseline_ns - each.new_ns; });
  return slower;
}

void judge_builds(const ReplayOptions& options, const std::vector<Scenario>& gated,
                  ReplayResult& result) {
  std::vector<std::pair<std::string, ScenarioResult*>> scenarios;
  for (FunctionReplay& function : result.functions) {
    for (ScenarioResult& scenario : function.scenarios)
      scenarios.emplace_back(function.production.function.name, &scenario);
  }
  compare_builds_in(scenarios, options.comparison);

  std::vector<Comparison> comparisons;
  std::vector<std::string> doubts;
  size_t wrong = 0;
  for (const FunctionReplay& function : result.functions) {
    const BuildResult build = function.build.value_or(BuildResult());
    wrong += build.wrong.size();
    add_doubts(function, build, options.min_verified.value_or(kDefaultMinVerified), doubts);
    const std::string poor_fit = fmt::format(
        "`fitted` does not match production well enough for {}", function.production.function.name);
    if (gated.empty() && build.prediction) {
      const BuildPrediction& prediction = *build.prediction;
      if (prediction.comparison) comparisons.push_back(*prediction.comparison);
      if (prediction.misses_production) doubts.push_back(poor_fit);
      for (const ScenarioResult& state : prediction.states) add_doubt(function, state, doubts);
    }
    for (const ScenarioResult& scenario : function.scenarios) {
      if (std::ranges::none_of(gated,
                               [&](Scenario each) { return scenario.name == name_of(each); }))
        continue;
      if (scenario.comparison) comparisons.push_back(*scenario.comparison);
      // A build that is faster in the wrong state may be slower in production's.
      if (scenario.name == name_of(Scenario::kFitted) && function.fit && !function.fit->is_good)
        doubts.push_back(poor_fit);
      add_doubt(function, scenario, doubts);
    }
  }
  if (options.gate) result.gate = judge_gate(*options.gate, comparisons, doubts);
  result.exit_status = wrong > 0 ? 1 : result.gate ? result.gate->exit_status : 0;
  if (result.gate && wrong > 0)
    result.gate = {GateOutcome::kFail, "the result is wrong in " + count_of(wrong, "call"), 1};
}

}  // namespace microflow
