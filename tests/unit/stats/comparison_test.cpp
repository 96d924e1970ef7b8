#include "../../statistics/simulation.h"
#include "../property.h"
#include "stats/gate.h"
#include "stats/shape_tests.h"
#include "stats/sort.h"

namespace microflow {
namespace {

Comparison compared(const LatencyPair& pair, ComparisonOptions options = {}) {
  options.tests_shapes = false;
  return compare({pair}, options).front();
}

// Each run has 101 calls, evenly spaced from 100 to 200 times its factor.
Latencies runs_scaled_by(const std::vector<double>& factors) {
  std::vector<Batch> runs(factors.size());
  for (size_t run = 0; run < runs.size(); ++run) {
    for (int call = 100; call <= 200; ++call) runs[run].add(factors[run] * call);
  }
  return Latencies::of_runs(std::move(runs), true);
}

Comparison compared_runs(const std::vector<double>& before, const std::vector<double>& after,
                         LatencyPair pair = {.has_same_inputs = true},
                         const ComparisonOptions& options = {}) {
  const Latencies a = runs_scaled_by(before);
  const Latencies b = runs_scaled_by(after);
  pair.a = &a;
  pair.b = &b;
  return compared(pair, options);
}

PROPERTY(Sort, AgreesWithTheStandardOne, ()) {
  simulation::Random random(pick(0, 1 << 30));
  const int spread = pick(0, 60);
  const int distinct = 1 << pick(0, 20);
  std::vector<double> values(pick(0, 600));
  for (double& value : values)
    value = std::ldexp(static_cast<double>(random() % distinct),
                       static_cast<int>(random() % (spread + 1)) - 30);
  const std::vector<double> sorted = sorted_latencies(values);
  std::ranges::sort(values);
  RC_ASSERT(sorted == values);
}

TEST(Latencies, ALongSeriesKeepsItsQuantilesExactAndItsIntervals) {
  constexpr size_t kCount = 540'000;
  std::vector<double> ns(kCount);
  for (size_t call = 0; call < kCount; ++call) ns[call] = static_cast<double>(call * 7919 % kCount);
  const Latencies latencies = Latencies::of_series(std::move(ns));
  EXPECT_TRUE(
      std::is_sorted(latencies.pooled().values().begin(), latencies.pooled().values().end()));
  EXPECT_EQ(latencies.quantile(0.99), 0.99 * kCount - 1);
  // Expect two binomial standard deviations, the lower limit, since these blocks agree better than
  // random ones would.
  EXPECT_NEAR(quantile_bounds(latencies, 0.5)->high, kCount / 2.0 + std::sqrt(kCount), 150);
  EXPECT_NEAR(latencies.distribution().unchecked_quantile(0.99), 0.99 * kCount, 10);
}

TEST(ShapeTests, EqualSciPys) {
  struct Case {
    std::vector<double> a;
    std::vector<double> b;
    // From SciPy 1.10: ks_2samp, anderson_ksamp, wasserstein_distance, mannwhitneyu and its p.
    std::array<double, 5> expected;
  };
  std::vector<Case> cases = {
      {{3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5},
       {2, 7, 1, 8, 2, 8, 1, 8, 2, 8, 4, 5, 9},
       {0.370629370629371, -0.506063024294638, 1.25174825174825, 60, 0.520000749680084}},
      {{1.5, 2.25, 3.125, 10},
       {2, 4, 8, 16, 32, 64},
       {0.583333333333333, 0.658816422544634, 16.78125, 5, 0.171428571428571}},
      {{}, {}, {0.25, 17.378652624006, 12.9533333333333, 24497.5, 0.000507953890727734}}};
  for (int i = 0; i < 300; ++i) cases.back().a.push_back(i * i * 7 % 101);
  for (int i = 0; i < 200; ++i) cases.back().b.push_back(i * i * i * 3 % 127 + 0.5 * (i % 2));
  for (const auto& [a, b, expected] : cases) {
    const ShapeTests tests =
        test_shapes(Latencies::of_processes(a), Latencies::of_processes(b)).value();
    const std::array found = {tests.kolmogorov_smirnov.statistic, tests.anderson_darling->statistic,
                              tests.wasserstein_ns, tests.mann_whitney->statistic,
                              *tests.mann_whitney->p_value};
    for (size_t index = 0; index < found.size(); ++index)
      EXPECT_NEAR(found[index], expected[index], 1e-11);
  }
}

TEST(ShapeTests, DoNotMistakeAProcesssLuckForAChange) {
  const auto p_value = [](const std::vector<double>& a, const std::vector<double>& b) {
    return *test_shapes(runs_scaled_by(a), runs_scaled_by(b))->kolmogorov_smirnov.p_value;
  };
  EXPECT_GT(p_value({1, 1.3, 1.6}, {1.2, 1.5, 1.8}), 0.2);
  EXPECT_LT(p_value({1.29, 1.3, 1.31}, {1.49, 1.5, 1.51}), 0.01);
}

// A small version of the simulations in benchmarks/statistics.sh. The "lucky" case checks that
// variation between processes is not reported as a change.
TEST(Comparison, RaisesFewFalseAlarmsAndItsIntervalsCover) {
  using namespace simulation;
  for (const auto& [label, source] : {std::pair("bimodal", series(bimodal(0.7), 300)),
                                      std::pair("heavy", series(pareto(1.5), 300)),
                                      std::pair("correlated", series(lognormal(0.5), 600, 0.9)),
                                      std::pair("lucky", processes(lognormal(0.02), 4, 40, 0.1))}) {
    const Tally tally = run_trials(label, 100, source, source);
    EXPECT_LE(tally.changes, 7) << label;
    EXPECT_GE(tally.least_covered(), 90) << label;
  }
  EXPECT_EQ(
      run_trials("shifted", 10, series(lognormal(0.5), 2000), series(lognormal(0.5, 1200), 2000))
          .slower["p50"],
      10);
}

PROPERTY(Comparison, SwappingTheSidesInvertsEachInterval, ()) {
  using namespace simulation;
  Random random(pick(0, 1 << 30));
  const Latencies a = series(lognormal(0.5), pick(5, 100))(random);
  const Latencies b = processes(pareto(2), pick(2, 5), pick(5, 40), 0.1)(random);
  const QuantileComparison forward = compared({"", &a, &b}).quantiles.front();
  const QuantileComparison backward = compared({"", &b, &a}).quantiles.front();
  // An interval with no upper end must start at 0 when the sides are swapped.
  const double low = forward.interval->low;
  RC_ASSERT(std::abs(low - 1 / backward.interval->high) <= 1e-9 * low);
  RC_ASSERT(forward.joint_interval->low <= forward.interval->low);
  RC_ASSERT(forward.interval->low <= *forward.ratio * (1 + 1e-12) &&
            *forward.ratio <= forward.interval->high * (1 + 1e-12));
}

TEST(Comparison, GivesEachVerdict) {
  const std::vector<double> steady = {1, 1.001, 0.999};
  EXPECT_EQ(compared_runs(steady, {1.03, 1.031, 1.029}).verdict, Change::kSlower);
  EXPECT_EQ(compared_runs({1.03, 1.031, 1.029}, steady).verdict, Change::kFaster);
  EXPECT_EQ(compared_runs(steady, {1.01, 1.011, 1.009}).verdict, Change::kSame)
      << "sure, but too small";
  EXPECT_EQ(
      compared_runs(steady, {1.3, 1.301, 1.299}, {.has_same_inputs = true}, {.min_delta_ns = 100})
          .verdict,
      Change::kSame);
  const Comparison noisy = compared_runs(steady, {0.9, 1.1, 1.3});
  EXPECT_EQ(noisy.verdict, Change::kInconclusive);
  EXPECT_NE(noisy.needed.find("runs a side"), std::string::npos);

  simulation::Random random(1);
  const Latencies narrow = simulation::series(simulation::lognormal(0.1), 2000)(random);
  const Latencies wide = simulation::series(simulation::lognormal(0.6, 800), 2000)(random);
  EXPECT_EQ(compared({"", &narrow, &wide}).verdict, Change::kMixed);
  EXPECT_FALSE(compared({"", &narrow, &wide}).spans_processes);
}

TEST(Comparison, AllowsForWhatItIsToldOfTheSides) {
  const std::vector<double> before = {1, 1.2, 1.4, 0.9};
  const std::vector<double> after = {1.03, 1.237, 1.441, 0.927};
  EXPECT_EQ(compared_runs(before, after).verdict, Change::kInconclusive);
  EXPECT_EQ(
      compared_runs(before, after, {.has_same_inputs = true, .has_paired_runs = true}).verdict,
      Change::kSlower);

  const auto verdict = [](const LatencyPair& pair) {
    return compared_runs({1, 1, 1}, {1.05, 1.05, 1.05}, pair).verdict;
  };
  EXPECT_EQ(verdict({.has_same_inputs = true}), Change::kSlower);
  EXPECT_NE(verdict({.has_same_inputs = false}), Change::kSlower);
  EXPECT_NE(verdict({.has_same_inputs = true, .machine_ratio = 1.06}), Change::kSlower);
  EXPECT_NE(verdict({.has_same_inputs = true, .drift = 0.06}), Change::kSlower);
}

TEST(Comparison, OneBurstIsNoEvidenceButASteadyTailIs) {
  const auto with_slow_calls = [](size_t first, size_t step) {
    std::vector<double> ns(4000);
    for (size_t call = 0; call < ns.size(); ++call)
      ns[call] = 1000 + static_cast<double>(call * 37 % 100);
    for (size_t slow = 0; slow < 100 && step > 0; ++slow) ns[first + slow * step] *= 10;
    return Latencies::of_series(std::move(ns));
  };
  const Latencies calm = with_slow_calls(0, 0);
  const Latencies burst = with_slow_calls(2050, 1);
  const Latencies steady = with_slow_calls(0, 40);
  EXPECT_EQ(compared({"", &calm, &burst}).verdict, Change::kInconclusive);
  EXPECT_EQ(compared({"", &calm, &steady}).verdict, Change::kSlower);
}

TEST(Comparison, ClaimsNothingThatBucketsOrMeansOrTheFloorHide) {
  const auto bucket = [](double low) {
    return Latencies::of_histograms({{{low, 2 * low - 1, 1e6}}});
  };
  const Latencies low = bucket(1024);
  const Latencies next = bucket(2048);
  const Latencies far = bucket(4096);
  EXPECT_EQ(compared({"", &low, &low}).verdict, Change::kInconclusive);
  EXPECT_EQ(compared({"", &low, &next}).verdict, Change::kInconclusive)
      << "2047 and 2048 may be all";
  EXPECT_EQ(compared({"", &low, &far}).verdict, Change::kSlower);
  EXPECT_FALSE(Latencies::of_means(std::vector<double>(5000, 10)).quantile(0.9));

  Latencies unmeasured = runs_scaled_by({1, 1, 1});
  unmeasured.set_uncertainty(400);
  const Comparison hidden = compared({"", &unmeasured, &unmeasured});
  EXPECT_EQ(hidden.verdict, Change::kInconclusive);
  EXPECT_FALSE(hidden.quantiles.front().a_ns || hidden.quantiles.front().ratio);
  EXPECT_EQ(compared({"", &unmeasured, &far}).verdict, Change::kSlower);
}

TEST(Gate, PassesOnlyOnEvidence) {
  const Comparison rise = compared_runs({1, 1.01, 0.99}, {1.1, 1.11, 1.09});
  const auto status = [&](const char* limits, Gate gate = {},
                          const std::vector<std::string>& obstacles = {}) {
    gate.limits = parse_gate_limits(limits);
    return judge_gate(gate, {rise}, obstacles).exit_status;
  };
  EXPECT_EQ(status("15%"), 0);
  EXPECT_EQ(status("5%"), 1);
  EXPECT_EQ(status("10%"), 3);
  EXPECT_EQ(status("10%", {.if_undecided = GateOutcome::kPass}), 0);
  EXPECT_EQ(status("5%", {.if_undecided = GateOutcome::kPass}), 1);
  EXPECT_EQ(status("5%", {.min_delta_ns = 30}), 0);
  EXPECT_EQ(status("15%,p90=5%"), 1);
  EXPECT_EQ(status("p50=15%,p99=15%"), 3) << "out of reach";
  EXPECT_EQ(status("p50=15%,p75=15%"), 3) << "not compared";
  EXPECT_EQ(status("15%", {.needs_every_quantile = true}), 3);
  EXPECT_EQ(status("15%", {}, {"calls were left out"}), 3);
  EXPECT_EQ(status("5%", {}, {"calls were left out"}), 1);
  EXPECT_EQ(judge_gate({parse_gate_limits("5%")}, {}).exit_status, 3);
  for (const char* bad : {"", "5", "-1%", "nan%", "p50=", "50=5%", "5%,6%", "p50=1%,p50.0=2%"})
    EXPECT_NE(error_from([&] { parse_gate_limits(bad); }), "") << bad;
}

}  // namespace
}  // namespace microflow
