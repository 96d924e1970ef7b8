#include "replay/builds/prediction.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/text.h"
#include "stats/latencies.h"

namespace microflow {
namespace {

Latencies latencies_of(const std::vector<Distribution>& runs, const ScenarioResult& scenario) {
  std::vector<Batch> batches(runs.size());
  for (size_t run = 0; run < runs.size(); ++run) batches[run].add(runs[run]);
  Latencies latencies = Latencies::of_runs(std::move(batches), scenario.calls > 1);
  latencies.set_uncertainty(scenario.latency.resolution());
  return latencies;
}

// Empty unless two states' medians are surely further apart than would matter to anyone.
std::string disagreement_of(const std::vector<ScenarioResult>& states) {
  constexpr double kWorthTelling = 0.05;
  std::vector<std::pair<const ScenarioResult*, const QuantileComparison*>> medians;
  for (const ScenarioResult& state : states) {
    if (!state.comparison) continue;
    for (const QuantileComparison& each : state.comparison->quantiles) {
      if (each.quantile.fraction == 0.5 && each.ratio && each.interval)
        medians.emplace_back(&state, &each);
    }
  }
  if (medians.empty()) return "";
  const auto [low, high] =
      std::ranges::minmax(medians, {}, [](const auto& each) { return *each.second->ratio; });
  if (high.second->interval->low - low.second->interval->high < kWorthTelling) return "";
  return fmt::format("p50 changes by {} in `{}`, and by {} in `{}`",
                     format_ratio(*low.second->ratio), low.first->name,
                     format_ratio(*high.second->ratio), high.first->name);
}

bool is_beyond(const std::vector<ScenarioResult>& states, double production_ns) {
  constexpr double kFar = 2;
  double least_ns = HUGE_VAL;
  double most_ns = 0;
  for (const ScenarioResult& state : states) {
    if (state.baseline.count() == 0) continue;
    least_ns = std::min(least_ns, state.baseline.unchecked_quantile(0.5));
    most_ns = std::max(most_ns, state.baseline.unchecked_quantile(0.5));
  }
  return production_ns > kFar * most_ns || kFar * production_ns < least_ns;
}

}  // namespace

void compare_builds_in(const std::vector<std::pair<std::string, ScenarioResult*>>& scenarios,
                       ComparisonOptions options) {
  std::deque<Latencies> sides;
  std::vector<LatencyPair> pairs;
  std::vector<ScenarioResult*> compared;
  for (const auto& [function, scenario] : scenarios) {
    if (scenario->baseline.count() == 0) continue;
    const Latencies& a = sides.emplace_back(latencies_of(scenario->baseline_runs, *scenario));
    const Latencies& b = sides.emplace_back(latencies_of(scenario->runs, *scenario));
    pairs.push_back({fmt::format("{} ({})", function, scenario->name), &a, &b, true, true});
    compared.push_back(scenario);
  }
  options.tests_shapes = false;
  std::vector<Comparison> comparisons = compare(pairs, options);
  for (size_t index = 0; index < compared.size(); ++index)
    compared[index]->comparison = std::move(comparisons[index]);
}

// Only one of the states is production's, so the intervals need no correction for their number.
void predict(BuildPrediction& prediction, const std::string& function,
             std::optional<double> production_ns, const ComparisonOptions& options) {
  std::vector<Comparison> comparisons;
  for (ScenarioResult& state : prediction.states) {
    compare_builds_in({{function, &state}}, options);
    if (state.comparison) comparisons.push_back(*state.comparison);
  }
  if (comparisons.empty()) return;
  // Where the baseline's replay takes longer or shorter than production, it is not known whether
  // the new build would change that part of the time too.
  const auto replayed_ns = prediction.states.front().baseline.quantile(0.5);
  const double scale = replayed_ns && production_ns > 0 ? *replayed_ns / *production_ns : 1;
  prediction.comparison = covering(comparisons, scale, options);
  prediction.comparison->name = fmt::format("{} (prediction)", function);
  prediction.misses_production = production_ns && is_beyond(prediction.states, *production_ns);
  prediction.disagreement = disagreement_of(prediction.states);
  if (!prediction.disagreement.empty() && prediction.comparison->verdict == Change::kInconclusive)
    prediction.comparison->needed = prediction.remedy;
}

std::vector<size_t> open_states(const BuildPrediction& prediction, const Gate& gate) {
  std::vector<size_t> open;
  for (size_t index = 0; index < prediction.states.size(); ++index) {
    const auto& comparison = prediction.states[index].comparison;
    if (!comparison) continue;
    const GateResult result = judge_gate(gate, {*comparison});
    if (result.outcome == GateOutcome::kUndecided && !result.checks.empty()) open.push_back(index);
  }
  const auto fails = [&](const ScenarioResult& state) {
    return state.comparison && judge_gate(gate, {*state.comparison}).outcome == GateOutcome::kFail;
  };
  const auto failing = static_cast<size_t>(std::ranges::count_if(prediction.states, fails));
  const bool some_pass = failing + open.size() < prediction.states.size();
  const bool is_decided =
      !prediction.comparison || prediction.misses_production ||
      judge_gate(gate, {*prediction.comparison}).outcome != GateOutcome::kUndecided;
  return is_decided || (failing > 0 && some_pass) ? std::vector<size_t>() : open;
}

}  // namespace microflow
