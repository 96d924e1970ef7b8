#include <gtest/gtest.h>

#include "explain/analysis/build_shift.h"
#include "explain/analysis/experiments.h"
#include "explain/analysis/loops.h"
#include "explain/analysis/pass_runs.h"
#include "explain/source/own_lines.h"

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

TEST(MeasuredGains, OutrankTheModelAndCanContradictIt) {
  const auto gain = [](double value) {
    return MeasuredGain{value, {{value - 0.02, value + 0.02}}};
  };
  ExplainResult result;
  result.causes = {{.what = "refuted", .predicted_gain = 0.6, .measured_gain = gain(0.01)},
                   {.what = "bounded", .predicted_gain = 0.4},
                   {.what = "modelled", .predicted_gain = 0.25},
                   {.what = "confirmed", .predicted_gain = 0.1, .measured_gain = gain(0.3)}};
  weigh_evidence({std::nullopt, gain(0.2), gain(0.9), std::nullopt}, result);
  std::vector<std::string> order;
  order.reserve(result.causes.size());
  for (const RankedCause& cause : result.causes)
    order.push_back(fmt::format("{} {}", cause.what, cause.gain()));
  EXPECT_EQ(join(order, ", "), "confirmed 0.3, modelled 0.25, bounded 0.2");
  EXPECT_EQ(result.contradicted.at(0).what, "refuted");
}

TEST(OwnLines, SpellALibraryCallAsTheLineDoes) {
  const char* find = "std::unordered_map<long, std::pair<int, int>>::find";
  EXPECT_EQ(spell_library_call(find, "  auto it = book->orders.find(id);"), "book->orders.find");
  EXPECT_EQ(spell_library_call(find, ""), "unordered_map::find");
  EXPECT_EQ(spell_library_call(find, "  refind(id);"), "unordered_map::find");
  EXPECT_EQ(spell_library_call("malloc@plt", "  node = new Node;"), "malloc");
}

TEST(BuildShift, FollowsLinesThatAnEditHasMoved) {
  const auto line = [](int number, const char* mnemonic, double cycles) {
    return LineProfile{{.function = "work", .file = "/src/a.c", .line = number},
                       "",
                       {{mnemonic, 10}},
                       {{"dependency", cycles}}};
  };
  const BuildShift shift =
      compare_lines({line(5, "mov", 500), line(6, "div", 300), line(7, "add", 900)},
                    {line(15, "mov", 510), line(16, "shr", 20), line(17, "add", 900)});
  ASSERT_EQ(shift.lines.size(), 3U);
  EXPECT_EQ(shift.lines[0].places, (std::array<std::string, 2>{"a.c:6", "a.c:16"}));
  EXPECT_TRUE(shift.lines[0].has_other_code);
  EXPECT_FALSE(shift.lines[1].has_other_code);
  EXPECT_DOUBLE_EQ(shift.kinds.at(0).change(), -270);
}

}  // namespace
}  // namespace microflow
