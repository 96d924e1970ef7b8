#include "replay/build_verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/units.h"
#include "stats/latencies.h"

namespace microflow {
namespace {

constexpr double kDefaultMinVerified = 0.95;

Latencies latencies_of(const std::vector<Distribution>& runs, const ScenarioResult& scenario) {
  std::vector<Batch> batches(runs.size());
  for (size_t run = 0; run < runs.size(); ++run) batches[run].add(runs[run]);
  Latencies latencies = Latencies::of_runs(std::move(batches), scenario.calls > 1);
  latencies.set_uncertainty(scenario.latency.resolution());
  return latencies;
}

void compare_scenarios(ComparisonOptions options, ReplayResult& result) {
  std::deque<Latencies> sides;
  std::vector<LatencyPair> pairs;
  std::vector<ScenarioResult*> compared;
  for (FunctionReplay& function : result.functions) {
    for (ScenarioResult& scenario : function.scenarios) {
      if (scenario.baseline.count() == 0) continue;
      const Latencies& a = sides.emplace_back(latencies_of(scenario.baseline_runs, scenario));
      const Latencies& b = sides.emplace_back(latencies_of(scenario.runs, scenario));
      pairs.push_back({fmt::format("{} ({})", function.production.function.name, scenario.name), &a,
                       &b, true, true});
      compared.push_back(&scenario);
    }
  }
  options.tests_shapes = false;
  std::vector<Comparison> comparisons = compare(pairs, options);
  for (size_t index = 0; index < compared.size(); ++index)
    compared[index]->comparison = std::move(comparisons[index]);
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
  require(build.compared, function.replayed.total(), "");
  require(build.tail_compared, function.tail_calls, " above production's p99");
  if (build.with_new_system_calls > 0) {
    doubts.push_back(
        fmt::format("in {} of {}, the new build makes system calls that the baseline does not, "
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
  ComparisonOptions comparing = options.comparison;
  if (options.gate) comparing.quantiles = with_gated_quantiles(comparing.quantiles, *options.gate);
  compare_scenarios(comparing, result);

  std::vector<Comparison> comparisons;
  std::vector<std::string> doubts;
  size_t wrong = 0;
  for (const FunctionReplay& function : result.functions) {
    const BuildResult build = function.build.value_or(BuildResult());
    wrong += build.wrong.size();
    add_doubts(function, build, options.min_verified.value_or(kDefaultMinVerified), doubts);
    for (const ScenarioResult& scenario : function.scenarios) {
      if (std::ranges::none_of(gated,
                               [&](Scenario each) { return scenario.name == name_of(each); }))
        continue;
      if (scenario.comparison) comparisons.push_back(*scenario.comparison);
      if (!scenario.reason.empty() && (!scenario.comparison || scenario.left_out > 0))
        doubts.push_back(fmt::format("{} is unavailable for {} calls of {}: {}", scenario.name,
                                     scenario.comparison ? "some" : "the",
                                     function.production.function.name, scenario.reason));
    }
  }
  if (options.gate) result.gate = judge_gate(*options.gate, comparisons, doubts);
  result.exit_status = wrong > 0 ? 1 : result.gate ? result.gate->exit_status : 0;
  if (result.gate && wrong > 0)
    result.gate = {GateOutcome::kFail, "the result is wrong in " + count_of(wrong, "call"), 1};
}

}  // namespace microflow
