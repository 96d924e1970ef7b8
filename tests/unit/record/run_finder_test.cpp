#include "record/tail/run_finder.h"

#include <gtest/gtest.h>

#include <random>

namespace microflow {
namespace {

constexpr uint64_t kLoop = 1;
constexpr uint64_t kCommon = 2;
constexpr uint64_t kRare = 3;

// Each is in kCommon with that chance, whatever the one before it was in.
std::vector<RunSample> independent_samples(double share, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<RunSample> samples(5000, {{kLoop}});
  for (RunSample& sample : samples) {
    if (std::bernoulli_distribution(share)(random)) sample.path.push_back(kCommon);
  }
  return samples;
}

std::vector<SampleRun> runs_below_loop(const std::vector<RunSample>& samples) {
  std::vector<SampleRun> runs = RunFinder().find(samples);
  std::erase_if(runs, [](const SampleRun& run) { return run.depth == 0; });
  return runs;
}

TEST(RunFinder, SeldomTakesChanceForALongCall) {
  size_t found = 0;
  uint64_t seed = 0;
  for (const double share : {0.01, 0.1, 0.5, 0.9}) {
    for (int trial = 0; trial < 10; ++trial)
      found += runs_below_loop(independent_samples(share, ++seed)).size();
  }
  EXPECT_LE(found, 2U);
}

TEST(RunFinder, FindsShortRunsOfARareFunctionAndLongOnesOfACommonOne) {
  std::vector<RunSample> samples = independent_samples(0.3, 1);
  std::fill_n(samples.begin() + 1000, 3, RunSample{{kLoop, kRare}});
  std::fill_n(samples.begin() + 2000, 40, RunSample{{kLoop, kCommon}});
  const std::vector<SampleRun> runs = runs_below_loop(samples);
  ASSERT_EQ(runs.size(), 2U);
  EXPECT_EQ(runs[0].first, 1000U);
  EXPECT_EQ(runs[0].count, 3U);
  EXPECT_GE(runs[1].count, 40U);
}

TEST(RunFinder, DistrustsAFunctionWhoseRunsTheProbesShowToBeManyCalls) {
  std::vector<RunSample> samples = independent_samples(0, 1);
  for (const int start : {1000, 2000, 3000})
    std::fill_n(samples.begin() + start, 20, RunSample{{kLoop, kRare}});
  EXPECT_EQ(runs_below_loop(samples).size(), 3U);
  for (size_t index = 0; index < samples.size(); ++index)
    samples[index].calls = (index > 1010 ? 50 : 0) + (index > 2010 ? 50 : 0);
  EXPECT_TRUE(runs_below_loop(samples).empty());
}

}  // namespace
}  // namespace microflow
