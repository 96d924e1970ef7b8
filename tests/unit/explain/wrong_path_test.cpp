// Tests the wrong path on a branch that waits for a miss, and that an empty predictor gets wrong.
#include <gtest/gtest.h>

#include "explain/analysis/occupancy.h"
#include "explain/core/call_emulator.h"
#include "modelled_call.h"

namespace microflow {
namespace {

constexpr uint64_t kFlag = 0x1000'0000;
constexpr uint64_t kWanted = 0x2000'0000;
constexpr uint64_t kUnwanted = 0x3000'0000;
constexpr uint64_t kUnmapped = 0x4000'0000;

// The branch skips `skipped`, which has three bytes. Then the right path loads kWanted through rdx.
struct SkippingCall {
  SkippingCall(const Bytes& skipped, uint64_t rsi) {
    made.run(made.add_block({x86::kLoad, x86::kTest, {0x75, 0x05}}), [] { return kFlag; });
    made.add_block({skipped, {0x0f, 0x0b}});                                 // ud2
    made.run(made.add_block({{0x48, 0x8b, 0x0a}}), [] { return kWanted; });  // mov rcx, [rdx]
    call = decoder_for(core.cpu).decode(made.trace);
    CallImage image{
        .page_at = [&](Address page) { return page.value() < kUnmapped ? &zeros : nullptr; },
        .code =
            std::make_shared<CodeCatalog>(core, [&](Address at) { return made.code_from(at); })};
    image.registers.general[kRdi] = kFlag;
    image.registers.general[kRdx] = kWanted;
    image.registers.general[kRsi] = rsi;
    call.image = std::make_shared<CallImage>(std::move(image));
    MachineState state(core);
    state.run(call);
    state.forget_branches();
    for (const uint64_t line : {kFlag, kWanted}) state.place(Address(line), Level::kDram);
    outcomes = state.run_closely(call);
    timeline = simulate(call, outcomes, core);
  }

  Cycle cycles_without_wrong_path() const {
    return count_cycles(call, outcomes, core, {.without_wrong_path = {made.address_of(0, 2)}});
  }

  MadeUpTrace made;
  PageBytes zeros{};
  CoreParameters core = test_core();
  DecodedCall call;
  Outcomes outcomes;
  Timeline timeline;
};

const Bytes kLoadThroughRsi = {0x48, 0x8b, 0x0e};  // mov rcx, [rsi]

TEST(WrongPath, FetchesALineThatTheRightPathNeeds) {
  const SkippingCall run(kLoadThroughRsi, kWanted);
  ASSERT_EQ(run.timeline.wrong_paths.size(), 1U);
  EXPECT_EQ(run.timeline.wrong_paths[0].branch, 2U);
  EXPECT_EQ(run.timeline.wrong_paths[0].useful_lines, 1U);
  EXPECT_TRUE(run.timeline.steps[3].events.was_fetched_by_wrong_path);
  EXPECT_NEAR(run.cycles_without_wrong_path() - run.timeline.cycles(), run.core.load_latency.back(),
              10);
}

TEST(WrongPath, GainsNothingFromAnotherLine) {
  const SkippingCall run(kLoadThroughRsi, kUnwanted);
  EXPECT_EQ(run.timeline.wrong_paths.at(0).lines, 1U);
  EXPECT_EQ(run.timeline.wrong_paths.at(0).useful_lines, 0U);
  EXPECT_EQ(run.cycles_without_wrong_path(), run.timeline.cycles());
}

TEST(WrongPath, FetchesNothingFromAnUnmappedPage) {
  const SkippingCall run(kLoadThroughRsi, kUnmapped);
  EXPECT_EQ(run.timeline.wrong_paths.at(0).loads, 1U);
  EXPECT_EQ(run.timeline.wrong_paths.at(0).lines, 0U);
}

TEST(WrongPath, CannotUseAValueThatTheBranchIsWaitingFor) {
  const SkippingCall run({0x48, 0x8b, 0x08}, 0);  // mov rcx, [rax]
  EXPECT_EQ(run.timeline.wrong_paths.at(0).useful_lines, 0U);
  EXPECT_EQ(run.cycles_without_wrong_path(), run.timeline.cycles());
}

TEST(Occupancy, HasTheEntriesOfBothPathsWhileTheBranchWaits) {
  const SkippingCall run(kLoadThroughRsi, kUnwanted);
  const Occupancy waiting = occupancy_of(run.call, run.timeline, run.core, 8).at(1);
  const auto entries = [&](std::string_view name) {
    return waiting.entries.at(std::ranges::find(Occupancy::kNames, name) -
                              Occupancy::kNames.begin());
  };
  EXPECT_DOUBLE_EQ(entries("window"), 2);  // the test and the branch share one
  EXPECT_DOUBLE_EQ(entries("load_queue"), 1);
  EXPECT_DOUBLE_EQ(entries("store_queue"), 0);
  EXPECT_DOUBLE_EQ(entries("wrong_path"), run.timeline.wrong_paths.at(0).instructions);
}

}  // namespace
}  // namespace microflow
