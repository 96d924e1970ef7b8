#include "replay/fit/fit.h"

#include <cmath>

#include "../property.h"

namespace microflow {
namespace {

// In this machine the calls leave one another's data in DRAM.
Distribution modelled(const Fit& fit) {
  if (fit.keeps_order) return modelled({{Conditions::adverse()}, {1}});
  Distribution latency;
  for (size_t state = 0; state < fit.states.size(); ++state) {
    for (int call = 0; call < 100; ++call)
      latency.add(100 + call + 2000 * fit.states[state].data.beyond[2], fit.weights[state]);
  }
  return latency;
}

TEST(Fit, FindsTheStateAndAdmitsWhatItCannotTell) {
  const Distribution target = modelled({{{.data = {{0.61, 0.61, 0.61}}}}, {1}});
  const Fit fit = fit_conditions({target}, {}, {modelled, modelled, {}, [](double) {}});
  const auto aspect = [&](const char* key) {
    return *std::ranges::find(fit.aspects, key, &FitResult::Aspect::key);
  };
  EXPECT_NEAR(aspect("data_in_dram").chosen, 0.61, 0.07);
  EXPECT_GT(aspect("cold_tlb").most - aspect("cold_tlb").least, 0.5);
  EXPECT_TRUE(judge_fit(fit, {target}, target).is_good);
  EXPECT_FALSE(judge_fit(fit, {target}, modelled({{Conditions()}, {1}})).is_good);
}

TEST(Fit, GivesAFewCallsAColderStateOnlyIfTheTailIsTheirOwn) {
  const Conditions cold{.data = {{0.9, 0.9, 0.9}}};
  const auto measure = [](const Fit& fit) {
    Distribution latency;
    for (int pass = 0; pass < 10; ++pass) latency.add(modelled(fit));
    return latency;
  };
  const Distribution target = measure({{{}, cold}, {0.97, 0.03}});
  const auto p99_of_fit = [&](bool has_own_tail) {
    const Fit fit =
        fit_conditions({target, 0, has_own_tail}, {}, {measure, measure, {}, [](double) {}});
    return modelled(fit).unchecked_quantile(0.99);
  };
  EXPECT_NEAR(p99_of_fit(true), target.unchecked_quantile(0.99), 400);
  EXPECT_LT(p99_of_fit(false), 600);
}

TEST(Fit, CountsChooseAmongStatesThatFitAlike) {
  // Here cold code costs just what cold data does.
  const auto latency = [](Fit fit) {
    for (Conditions& state : fit.states)
      state.data.beyond[2] = std::max(state.data.beyond[2], state.code.beyond[2]);
    return modelled(fit);
  };
  const auto count = [](const Fit& fit) {
    double misses = 0;
    for (size_t state = 0; state < fit.states.size(); ++state)
      misses += 40 * fit.weights[state] * fit.states[state].cold_branch_share;
    return EventCounts{{"branch-misses", misses}};
  };
  const Distribution target = modelled({{{.data = {{0.61, 0.61, 0.61}}}}, {1}});
  const auto cold_branches = [&](const EventCounts& counts) {
    const Fit fit = fit_conditions({target}, counts, {latency, latency, count, [](double) {}});
    EXPECT_EQ(fit.constrained_by.size(), counts.size());
    return *std::ranges::find(fit.aspects, "cold_branches", &FitResult::Aspect::key);
  };
  EXPECT_GT(cold_branches({}).most - cold_branches({}).least, 0.5);
  EXPECT_GT(cold_branches({{"branch-misses", 38}}).least, 0.5);
  EXPECT_LT(cold_branches({{"branch-misses", 0}}).most, 0.1);
}

// In this machine cold code costs just what cold data does, and production has one of them.
Fit fit_to_profile(bool has_cold_code) {
  const auto latency = [](Fit fit) {
    for (Conditions& state : fit.states)
      state.data.beyond[2] = std::max(state.data.beyond[2], state.code.beyond[2]);
    return modelled(fit);
  };
  Trials trials{latency, latency, {}, [](double) {}};
  trials.sample = [&](const Fit& fit) {
    const Conditions& coldest = fit.states.back();
    const bool matches = (coldest.code.beyond[2] > 0) == has_cold_code &&
                         (coldest.data.beyond[2] > 0) != has_cold_code;
    return ProfileMatch{{matches ? 0.12 : 0.5, 0.1, 0.02}};
  };
  return fit_conditions({modelled({{{.data = {{0.61, 0.61, 0.61}}}}, {1}})}, {}, trials);
}

TEST(Fit, TheProfileChoosesAmongStatesThatFitAlike) {
  for (const bool has_cold_code : {false, true}) {
    const Fit fit = fit_to_profile(has_cold_code);
    const auto is_planted = [&](const std::string& name) {
      return name.find(has_cold_code ? "code" : "data") != std::string::npos;
    };
    EXPECT_TRUE(is_planted(fit.name)) << fit.name;
    for (const FitResult::Candidate& each : fit.candidates)
      EXPECT_EQ(each.is_allowed, is_planted(each.name)) << each.name;
  }
}

TEST(Fit, IsPoorIfOnlyItsLatenciesMatch) {
  Fit fit = fit_to_profile(false);
  const Distribution latency = modelled(fit);
  EXPECT_TRUE(judge_fit(fit, {latency}, latency).is_good);
  fit.profile = ProfileMatch{{0.4, 0.1, 0.02}};
  EXPECT_TRUE(judge_fit(fit, {latency}, latency).has_good_latencies);
  EXPECT_FALSE(judge_fit(fit, {latency}, latency).is_good);
}

TEST(Fit, RecordedOrderIsTheAnswerOnlyIfItMatches) {
  const Distribution target = modelled({{{.data = {{0.61, 0.61, 0.61}}}}, {1}});
  for (const bool matches : {true, false}) {
    const auto rehearse = [&](const Fit& fit) {
      return fit.keeps_order && matches ? target : modelled(fit);
    };
    Trials trials{modelled, rehearse, {}, [](double) {}};
    EXPECT_EQ(fit_conditions({target}, {}, trials).keeps_order, matches);
  }
}

}  // namespace
}  // namespace microflow
