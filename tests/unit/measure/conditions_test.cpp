#include <cmath>

#include "property.h"
#include "replay/fit.h"
#include "replay/value_spec.h"

namespace microflow {
namespace {

std::string pick_text(const std::vector<std::string>& parts) {
  std::string text;
  for (int count = pick(0, 8); count > 0; --count) text += parts[pick<size_t>(0, parts.size())];
  return text;
}

TEST(CacheSpec, RatesAreConditional) {
  Conditions conditions;
  parse_cache("l1=90%,l2=50%,l3=50%;code:l2", conditions);
  EXPECT_NEAR(conditions.data.share_in(Level::kL2), 0.05, 1e-9);
  EXPECT_NEAR(conditions.data.share_in(Level::kDram), 0.025, 1e-9);
  EXPECT_EQ(conditions.code.level_at(0.5), Level::kL2);
}

PROPERTY(CacheSpec, IsRefusedOrSumsToOne, ()) {
  Conditions conditions;
  const std::string text = pick_text(
      {"l1", "l2", "dram", "l3=", "l1=", "50%", "0%", "1e9%", ",", ";", ":", "code:", "-"});
  if (!error_from([&] { parse_cache(text, conditions); }).empty()) return;
  double total = 0;
  for (const Level level : {Level::kL1, Level::kL2, Level::kL3, Level::kDram})
    total += conditions.data.share_in(level);
  RC_ASSERT(std::abs(total - 1) < 1e-9);
}

PROPERTY(ValueSpec, IsRefusedOrGivesNumbers, ()) {
  const std::string text = pick_text(
      {"1", "-5", "0x", "1e300", "..", ":", ",", "uniform(", "normal(", "exponential(", ")", "0"});
  std::mt19937_64 random(1);
  error_from(
      [&] { RC_ASSERT(std::isfinite(ValueSpec(text).at(pick<uint64_t>(0, 100), 100, random))); });
}

TEST(ValueSpec, SpreadsALongRangeOverTheCalls) {
  std::mt19937_64 random(1);
  const ValueSpec range("0..18446744073709551615");
  EXPECT_EQ(range.at(0, 3, random), 0);
  EXPECT_GT(range.at(2, 3, random), 1e18L);
  EXPECT_EQ(ValueSpec("0..1:0.1").count(), 11U);
}

// A machine on which only data in DRAM costs anything.
Distribution modelled(const Fit& fit) {
  Distribution latency;
  for (size_t state = 0; state < fit.states.size(); ++state) {
    for (int call = 0; call < 100; ++call)
      latency.add(100 + call + 2000 * fit.states[state].data.beyond[2], fit.weights[state]);
  }
  return latency;
}

TEST(Fit, FindsTheStateAndAdmitsWhatItCannotTell) {
  const Distribution target = modelled({{{.data = {{0.61, 0.61, 0.61}}}}, {1}});
  const Fit fit = fit_conditions(target, {}, {modelled, modelled, {}, [](double) {}});
  const auto aspect = [&](const char* key) {
    return *std::ranges::find(fit.aspects, key, &FitResult::Aspect::key);
  };
  EXPECT_NEAR(aspect("data_in_dram").chosen, 0.61, 0.07);
  EXPECT_GT(aspect("cold_tlb").most - aspect("cold_tlb").least, 0.5);
  EXPECT_TRUE(judge_fit(fit, target, target).is_good);
  EXPECT_FALSE(judge_fit(fit, target, modelled({{Conditions()}, {1}})).is_good);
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
    const Fit fit = fit_conditions(target, counts, {latency, latency, count, [](double) {}});
    EXPECT_EQ(fit.constrained_by.size(), counts.size());
    return *std::ranges::find(fit.aspects, "cold_branches", &FitResult::Aspect::key);
  };
  EXPECT_GT(cold_branches({}).most - cold_branches({}).least, 0.5);
  EXPECT_GT(cold_branches({{"branch-misses", 38}}).least, 0.5);
  EXPECT_LT(cold_branches({{"branch-misses", 0}}).most, 0.1);
}

}  // namespace
}  // namespace microflow
