#include <gtest/gtest.h>

#include "explain/analysis/experiments.h"
#include "explain/analysis/loops.h"
#include "explain/analysis/pass_runs.h"

namespace microflow {
namespace {

// Each letter is an instruction; '(' is a call and ')' a return. Gives each step's loop and
// iteration, such as "b2", or "-".
std::string loops_in(std::string_view path) {
  DecodedCall call;
  call.instructions.resize(128);
  call.instructions['('].instruction.flow = Flow::kCall;
  call.instructions[')'].instruction.flow = Flow::kReturn;
  call.steps.assign(path.begin(), path.end());
  std::vector<std::string> names;
  for (const auto [start, iteration] : find_loop_positions(call))
    names.push_back(iteration == 0 ? "-" : static_cast<char>(start) + std::to_string(iteration));
  return join(names, " ");
}

// Each run has two variants of two calls, whose cycles are its number, and that plus 100.
std::vector<PassRun> runs_of_widths(const std::vector<std::vector<double>>& widths) {
  std::vector<PassRun> runs;
  for (const std::vector<double>& each : widths) {
    const auto number = static_cast<double>(runs.size());
    runs.push_back({{{number, number}, {number + 100, number + 100}}, each});
  }
  return runs;
}

TEST(PassRuns, EachCallKeepsTheRunsInWhichItHadTheCore) {
  const PassTimings kept =
      keep_least_shared(runs_of_widths({{3, 4}, {4, 2.5}, {4, 3.8}, {3.9, 4}, {7, 7}}), 2, {});
  EXPECT_FALSE(kept.was_core_shared);
  using Calls = std::vector<std::vector<double>>;
  EXPECT_EQ(kept.cycles[0], (Calls{{1, 2}, {0, 3}}));
  EXPECT_EQ(kept.cycles[1], (Calls{{101, 102}, {100, 103}}));
}

TEST(PassRuns, FewerAreKeptRatherThanSharedOnesUntilTooFewAreLeft) {
  std::vector<std::vector<double>> widths(10, {3, 3});
  std::fill_n(widths.begin(), 3, std::vector<double>{4, 4});
  PassTimings kept = keep_least_shared(runs_of_widths(widths), 8, {});
  EXPECT_TRUE(kept.was_core_shared);
  EXPECT_EQ(kept.runs, 8);
  widths.back() = {4, 4};
  kept = keep_least_shared(runs_of_widths(widths), 8, {});
  EXPECT_FALSE(kept.was_core_shared);
  EXPECT_EQ(kept.cycles[0][0], (std::vector<double>{0, 1, 2, 9}));
}

TEST(Loops, CountsFromTheFirstIteration) {
  EXPECT_EQ(loops_in("abcbdcbce"), "- b1 b1 b2 b2 b2 b3 b3 -");
}

TEST(Loops, InnerOnesStartAfresh) { EXPECT_EQ(loops_in("abbcabbcd"), "a1 b1 b2 a1 a2 b1 b2 a2 -"); }

TEST(Loops, CalleesAreInTheCallersLoop) {
  EXPECT_EQ(loops_in("a(x)a(x)e"), "a1 a1 a1 a1 a2 a2 a2 a2 -");
}

TEST(Loops, RecursionIsNoLoop) { EXPECT_EQ(loops_in("a(a(ab)b)b"), "- - - - - - - - - -"); }

TEST(MeasuredGains, IgnoreAnInterruptedRun) {
  const auto gain =
      gain_between({{100, 100, 9000, 100, 100}, {300, 300, 300, 300, 300}},
                   {{50, 50, 50, 50, 7000}, {250, 250, 250, 250, 250}}, {0.5, 0.5}, 200);
  ASSERT_TRUE(gain.interval);
  EXPECT_DOUBLE_EQ(gain.value, 0.25);
  EXPECT_DOUBLE_EQ(gain.interval->second, 0.25);
}

TEST(MeasuredGains, IntervalsCoverTheTruth) {
  constexpr int kTrials = 1000;
  std::mt19937_64 random(1);
  std::normal_distribution<double> noise(0, 50);
  int covered = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<double> before;
    std::vector<double> after;
    for (int run = 0; run < 10; ++run) {
      before.push_back(1000 + noise(random));
      after.push_back(800 + noise(random));
    }
    const auto [low, high] = gain_between({before}, {after}, {1}, 1000).interval.value();
    covered += low <= 0.2 && 0.2 <= high ? 1 : 0;
  }
  EXPECT_GE(covered, 0.92 * kTrials);
}

}  // namespace
}  // namespace microflow
