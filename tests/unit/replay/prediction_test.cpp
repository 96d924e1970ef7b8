#include "replay/builds/prediction.h"

#include <random>

#include "../property.h"

namespace microflow {
namespace {

// Eight runs of 500 calls of about a microsecond. The new build's take `ratio` times as long, give
// or take `noise` from run to run.
ScenarioResult state_with(const std::string& name, double ratio, double noise = 0.002) {
  std::mt19937_64 random(name.size());
  ScenarioResult state{.name = name, .calls = 500};
  for (int run = 0; run < 8; ++run) {
    const double factor = ratio * (1 + (run % 2 == 0 ? noise : -noise));
    Distribution before;
    Distribution after;
    for (int call = 0; call < 500; ++call) {
      const double ns = std::uniform_real_distribution(900.0, 1100.0)(random);
      before.add(ns);
      after.add(ns * factor);
    }
    state.baseline.add(state.baseline_runs.emplace_back(before));
    state.latency.add(state.runs.emplace_back(after));
  }
  return state;
}

BuildPrediction predicted(std::vector<ScenarioResult> states, double production_ns = 1000) {
  BuildPrediction prediction{std::move(states)};
  prediction.remedy = "more samples";
  predict(prediction, "f", production_ns, {.quantiles = parse_quantiles("p50")});
  return prediction;
}

const QuantileComparison& median_of(const BuildPrediction& prediction) {
  return prediction.comparison.value().quantiles.front();
}

TEST(Prediction, CoversEveryStateAndKeepsTheLikeliestChange) {
  const BuildPrediction both = predicted({state_with("a", 0.8), state_with("bb", 0.6)});
  EXPECT_NEAR(median_of(both).ratio.value(), 0.8, 0.01);
  EXPECT_LT(median_of(both).interval.value().low, 0.6);
  EXPECT_GT(median_of(both).interval.value().high, 0.8);
  EXPECT_EQ(median_of(both).change, Change::kFaster);
  EXPECT_NE(both.disagreement, "");
  EXPECT_EQ(predicted({state_with("a", 0.8), state_with("bb", 0.81)}).disagreement, "");
}

TEST(Prediction, IsInconclusiveIfTheStatesDifferInDirection) {
  const BuildPrediction prediction = predicted({state_with("a", 0.8), state_with("bb", 1.2)});
  EXPECT_EQ(prediction.comparison.value().verdict, Change::kInconclusive);
  EXPECT_EQ(prediction.comparison.value().needed, "more samples");
}

TEST(Prediction, AllowsForTimeThatTheReplayLacks) {
  // If production takes twice as long, then saving 200 ns may be only a tenth.
  const BuildPrediction prediction = predicted({state_with("a", 0.8)}, 2000);
  EXPECT_GT(median_of(prediction).interval.value().high, 0.9);
  EXPECT_LT(median_of(prediction).interval.value().low, 0.8);
}

TEST(Prediction, SaysWhenNoStateComesNearProduction) {
  EXPECT_FALSE(predicted({state_with("a", 0.8)}, 1500).misses_production);
  EXPECT_TRUE(predicted({state_with("a", 0.8)}, 3000).misses_production);
  EXPECT_TRUE(predicted({state_with("a", 0.8)}, 300).misses_production);
}

TEST(Prediction, MoreRunsGoOnlyToStatesThatCouldDecideTheGate) {
  const Gate gate{parse_gate_limits("5%")};
  const auto open = [&](std::vector<ScenarioResult> states) {
    return open_states(predicted(std::move(states)), gate);
  };
  const ScenarioResult noisy = state_with("noisy", 1, 0.1);
  EXPECT_EQ(open({state_with("a", 1), noisy}), std::vector<size_t>{1});
  EXPECT_TRUE(open({state_with("a", 1), state_with("bb", 1.01)}).empty());
  EXPECT_TRUE(open({state_with("a", 1.2)}).empty());
  EXPECT_TRUE(open({state_with("a", 1), state_with("bb", 1.2), noisy}).empty());
}

}  // namespace
}  // namespace microflow
