// Tests each part of the core model on a trace whose time can be worked out by hand.
#include "../property.h"
#include "explain/analysis/critical_path.h"
#include "modelled_call.h"
#include "samplers.h"

namespace microflow {
namespace {

constexpr int kRounds = 200;

// Gives each index a line in a page of its own, with no stride for the prefetcher to follow.
uint64_t scattered_line(uint64_t index) {
  return 0x1000'0000 + (index * index * 3 + index * 2) * kPageSize + index * 29 % 64 * kLineSize;
}

MadeUpTrace straight_run_of(const std::vector<Bytes>& code, int rounds = kRounds) {
  MadeUpTrace made;
  for (int round = 0; round < rounds; ++round) made.run(made.add_block(code));
  return made;
}

double cycles_per_round(const std::vector<Bytes>& code, const std::string& cpu = "znver3") {
  return 1.0 * ModelledCall(straight_run_of(code), test_core(cpu)).timeline.cycles() / kRounds;
}

// Models the trace with its data in DRAM and everything else warm.
ModelledCall with_cold_data(const MadeUpTrace& made, CoreParameters core = test_core()) {
  return {made, std::move(core), 1, [&](MachineState& state) {
            for (const Access& access : made.trace.accesses)
              state.place(access.range.start, Level::kDram);
          }};
}

MadeUpTrace scattered_loop_of(std::vector<Bytes> code, int rounds) {
  MadeUpTrace made;
  code.push_back(x86::kJump);
  const size_t block = made.add_block(code);
  uint64_t accesses = 0;
  for (int round = 0; round < rounds; ++round)
    made.run(block, [&] { return scattered_line(accesses++); });
  return made;
}

PathShare largest_share(const ModelledCall& modelled) {
  return critical_path(modelled.call, modelled.timeline).shares.at(0);
}

TEST(CoreModel, ChainsTakeTheirLatencies) {
  for (const char* cpu : {"znver2", "znver3", "znver4", "haswell", "skylake", "icelake-server",
                          "alderlake", "sapphirerapids"}) {
    EXPECT_NEAR(cycles_per_round({x86::kAdd}, cpu), 1, 0.05) << cpu;
    EXPECT_NEAR(cycles_per_round({x86::kChase}, cpu), core_named(cpu).load_latency[0], 0.05) << cpu;
  }
  EXPECT_NEAR(cycles_per_round({x86::kMultiply}), 3, 0.05);
}

TEST(CoreModel, RenamingBreaksAChainAtAZeroIdiom) {
  for (const char* cpu : {"znver3", "skylake", "sapphirerapids"})
    EXPECT_NEAR(cycles_per_round({x86::kZero, x86::kMultiply}, cpu), 1, 0.05) << cpu;
}

TEST(CoreModel, RenamingCopiesARegisterInNoTime) {
  const Bytes there = {0x48, 0x89, 0xc1};  // mov rcx, rax
  const Bytes back = {0x48, 0x89, 0xc8};   // mov rax, rcx
  for (const char* cpu : {"znver3", "skylake", "sapphirerapids"})
    EXPECT_NEAR(cycles_per_round({there, back, x86::kMultiply}, cpu), 3, 0.05) << cpu;
}

TEST(CoreModel, DividesQuicklyFromIceLakeOn) {
  const Bytes divide = {0x48, 0xf7, 0xf1};  // div rcx
  EXPECT_LT(2 * cycles_per_round({divide}, "icelake-server"),
            cycles_per_round({divide}, "skylake"));
}

TEST(CoreModel, DividesFasterInThirtyTwoBitsOnSkylake) {
  const Bytes wide = {0x48, 0xf7, 0xf1};  // div rcx
  const Bytes narrow = {0xf7, 0xf1};      // div ecx
  for (const char* cpu : {"haswell", "skylake", "skylake-avx512"}) {
    EXPECT_NEAR(cycles_per_round({wide}, cpu), 34, 1) << cpu;
    EXPECT_NEAR(cycles_per_round({narrow}, cpu), 24, 1) << cpu;
  }
}

TEST(CoreModel, DispatchesNoMoreThanItsWidth) {
  EXPECT_NEAR(cycles_per_round(std::vector(12, x86::kNop)), 2, 0.05);
  EXPECT_NEAR(cycles_per_round(std::vector(12, x86::kNop), "skylake"), 3, 0.05);
}

TEST(CoreModel, NamesTheHolderOfAPort) {
  const ModelledCall modelled(straight_run_of({x86::kMultiplyApart}, 40));
  const WaitEdge edge = modelled.timeline.edge_into({30, Stage::kIssue});
  EXPECT_EQ(edge.wait, Wait::kPort);
  EXPECT_EQ(edge.culprit(), 29U);
  EXPECT_EQ(modelled.call.port_names.at(edge.port.value()), "Zn3ALU1");
  EXPECT_LT(modelled.cycles_if({.unlimited_ports = PortMask{1} << *edge.port}),
            modelled.timeline.cycles() / 2);
}

TEST(CoreModel, KeepsADividerBusyAndItsPortFree) {
  const Bytes root = {0xc5, 0xf3, 0x51, 0xd9};            // vsqrtsd xmm3, xmm1, xmm1
  const Bytes divide_by_root = {0xc5, 0xf3, 0x5e, 0xc3};  // vdivsd xmm0, xmm1, xmm3
  EXPECT_NEAR(cycles_per_round({root, divide_by_root}), 9 + 5, 0.2);
  std::vector<Bytes> code(7, {0xc5, 0xf3, 0x59, 0xe2});  // vmulsd xmm4, xmm1, xmm2
  code.front() = x86::kDivide;
  EXPECT_NEAR(cycles_per_round(code), 5, 0.2);
}

TEST(CoreModel, TakesAWideOrSplitAccessInPieces) {
  const Bytes store = {0x62, 0xf1, 0xfe, 0x48, 0x7f, 0x07};  // vmovdqu64 [rdi], zmm0
  for (const auto& [offset, cycles] : {std::pair(0, 2), {8, 3}}) {
    MadeUpTrace made;
    const size_t block = made.add_block({store, x86::kJump});
    for (int round = 0; round < kRounds; ++round)
      made.run(block, [address = 0x1000'0000 + offset] { return address; });
    EXPECT_NEAR(1.0 * ModelledCall(made, test_core("znver4")).timeline.cycles() / kRounds, cycles,
                0.1);
  }
}

TEST(CoreModel, FailedForwardsDoNotOverlap) {
  const Bytes load_apart = {0x48, 0x8b, 0x0f};  // mov rcx, [rdi]
  EXPECT_NEAR(cycles_per_round({x86::kStoreByte, load_apart}), 19, 0.5);
}

TEST(CoreModel, UpdatesMemoryAsQuicklyOnGoldenCoveAsOnIceLake) {
  EXPECT_NEAR(cycles_per_round({x86::kAddToMemory}, "sapphirerapids"),
              cycles_per_round({x86::kAddToMemory}, "icelake-server"), 1.1);
}

TEST(CoreModel, ForwardsAStoreOnlyIfItCoversTheLoad) {
  const ModelledCall whole(straight_run_of({x86::kStore, x86::kLoad, x86::kMultiply}, 20));
  const ModelledCall part(straight_run_of({x86::kStoreByte, x86::kLoad, x86::kMultiply}, 20));
  EXPECT_EQ(whole.timeline.steps[31].events.forwarding, Forwarding::kForwarded);
  EXPECT_EQ(whole.timeline.edge_into({31, Stage::kLoad}).from.step, 30U);
  EXPECT_EQ(part.timeline.steps[31].events.forwarding, Forwarding::kFailed);
  EXPECT_GT(part.timeline.cycles(), 2 * whole.timeline.cycles());
}

TEST(CoreModel, ForwardsInNoTimeWhereTheCoreRenamesMemory) {
  const std::vector code = {x86::kStore, x86::kLoad, x86::kMultiply};
  EXPECT_NEAR(cycles_per_round(code), 3, 0.1);
  EXPECT_NEAR(cycles_per_round(code, "skylake"), 3 + 4, 0.1);
}

TEST(CoreModel, HoldsBackALoadThatHasOvertakenItsStore) {
  const Bytes late_store = {0x48, 0x89, 0x10};  // mov [rax], rdx
  const Bytes early_load = {0x48, 0x8b, 0x0f};  // mov rcx, [rdi]
  MadeUpTrace made;
  const size_t block = made.add_block({x86::kMultiply, late_store, early_load, x86::kJump});
  made.run(block);
  made.run(block);
  const Timeline timeline = ModelledCall(made).timeline;
  EXPECT_NE(timeline.edge_into({2, Stage::kAddress}).wait, Wait::kStoreAddress);
  EXPECT_EQ(timeline.edge_into({6, Stage::kAddress}).wait, Wait::kStoreAddress);
  EXPECT_EQ(timeline.edge_into({6, Stage::kAddress}).culprit(), 5U);
}

TEST(CoreModel, RunsOutOfStoreQueue) {
  CoreParameters core = test_core();
  core.store_queue = 4;
  const ModelledCall modelled = with_cold_data(scattered_loop_of({x86::kStore}, 12), core);
  EXPECT_EQ(largest_share(modelled).wait, Wait::kStoreQueue);
  EXPECT_LT(modelled.cycles_if({.has_unlimited_window = true}), 30U);
}

TEST(Counterfactual, TakesAwayALatencyADependencyAPortOrAWidth) {
  MadeUpTrace made;
  const size_t block = made.add_block({x86::kMultiply, x86::kMultiply, x86::kJump});
  for (int round = 0; round < kRounds; ++round) made.run(block);
  const ModelledCall modelled(made);
  const std::set both = {made.address_of(block, 0), made.address_of(block, 1)};
  const auto per_round = [&](const Counterfactual& counterfactual) {
    return 1.0 * modelled.cycles_if(counterfactual) / kRounds;
  };
  EXPECT_NEAR(per_round({}), 6, 0.1);
  EXPECT_NEAR(per_round({.without_latency = {*both.begin()}}), 4, 0.1);
  EXPECT_NEAR(per_round({.without_inputs = both}), 2, 0.1);
  EXPECT_NEAR(per_round({.without_inputs = both, .without_ports = both}), 1, 0.1);

  const ModelledCall nops(straight_run_of(std::vector(60, x86::kNop), 10));
  EXPECT_LT(nops.cycles_if({.has_unlimited_width = true}), nops.timeline.cycles() / 2);
}

TEST(CoreModel, OverlapsMissesUnlessTheyDependOnEachOther) {
  const ModelledCall chained = with_cold_data(scattered_loop_of({x86::kChase}, 16));
  const ModelledCall apart = with_cold_data(scattered_loop_of({x86::kLoad}, 16));
  const Cycle miss = chained.core.load_latency.back();
  EXPECT_NEAR(chained.timeline.cycles(), 16 * miss, 10);
  EXPECT_NEAR(apart.timeline.cycles(), miss, 30);
  EXPECT_EQ(largest_share(chained).wait, Wait::kCacheMiss);
  EXPECT_NEAR(chained.cycles_if({.cache_hits = {MadeUpTrace::kStart}}), 16 * 4, 10);
}

TEST(CoreModel, RunsOutOfMissBuffers) {
  CoreParameters core = test_core();
  core.miss_buffers = 4;
  const ModelledCall modelled = with_cold_data(scattered_loop_of({x86::kLoad}, 16), core);
  EXPECT_EQ(modelled.timeline.cycles() / core.load_latency.back(), 4U);
  EXPECT_EQ(largest_share(modelled).wait, Wait::kMissBuffer);
  EXPECT_EQ(modelled.cycles_if({.has_unlimited_miss_buffers = true}) / core.load_latency.back(),
            1U);
}

TEST(CoreModel, RunsOutOfWindow) {
  std::vector<Bytes> code(300, x86::kNop);
  code.front() = x86::kLoad;
  const ModelledCall modelled = with_cold_data(scattered_loop_of(code, 3));
  EXPECT_GT(modelled.timeline.cycles(), 3 * modelled.core.load_latency.back());
  EXPECT_LT(modelled.cycles_if({.has_unlimited_window = true}), modelled.timeline.cycles() / 2);
  EXPECT_GT(modelled_top_down(modelled.call, modelled.timeline, modelled.core).back_end, 0.8);
}

TEST(CoreModel, PrefetchesAStream) {
  MadeUpTrace made;
  const size_t block = made.add_block({x86::kChase, x86::kJump});
  for (uint64_t line = 0; line < 200; ++line)
    made.run(block, [&] { return 0x1000'0000 + line * kLineSize; });
  const ModelledCall modelled = with_cold_data(made);
  EXPECT_TRUE(modelled.timeline.steps[200].events.was_prefetched);
  EXPECT_LT(modelled.timeline.cycles(), 200 * modelled.core.load_latency.back() / 5);
}

TEST(CoreModel, WalksPageTablesAfterAFlush) {
  const ModelledCall modelled(scattered_loop_of({x86::kChase}, 16), test_core(), 1,
                              [](MachineState& state) { state.flush_tlbs(); });
  EXPECT_EQ(largest_share(modelled).wait, Wait::kTlbMiss);
  EXPECT_EQ(modelled.timeline.cycles() - modelled.cycles_if({.tlb_hits = {MadeUpTrace::kStart}}),
            16 * modelled.core.page_walk_latency);
}

TEST(CoreModel, WalksToMemoryForLinesThatWereFlushedEarly) {
  const ModelledCall modelled(scattered_loop_of({x86::kChase}, 4), test_core(), 1,
                              [](MachineState& state) {
                                state.prepare({.flushed_early = {Address(scattered_line(3))}});
                                state.flush_tlbs();
                              });
  EXPECT_EQ(modelled.timeline.edge_into({4, Stage::kTranslate}).cycles,
            modelled.core.page_walk_latency);
  EXPECT_EQ(modelled.timeline.edge_into({6, Stage::kTranslate}).cycles,
            modelled.core.load_latency.back());
}

TEST(CoreModel, DrainsWhileColdCodeComes) {
  const ModelledCall modelled(straight_run_of({x86::kAdd}, 30), test_core(), 0);
  const ChargedTime total = attribute(modelled.call, modelled.timeline).total;
  EXPECT_GT(total.cycles(CommitState::kDrained), 0.8 * total.cycles());
  EXPECT_EQ(largest_share(modelled).wait, Wait::kCodeMiss);
  EXPECT_LT(modelled.cycles_if({.has_warm_code = true}), 40U);
}

TEST(CoreModel, AsksAheadForCodeOnAKnownPath) {
  MadeUpTrace made;
  for (uint64_t line = 0; line < 64; ++line) {
    made.run(made.add_block({x86::kJump}));
    made.skip((2 + line * line % 7) * kLineSize);
  }
  const auto cycles_with = [&](uint32_t buffers) {
    CoreParameters core = test_core();
    core.code_miss_buffers = buffers;
    return ModelledCall(made, core, 2,
                        [&](MachineState& state) {
                          for (size_t block = 0; block < 64; ++block)
                            state.place(Address(made.address_of(block, 0)), Level::kDram);
                        })
        .timeline.cycles();
  };
  EXPECT_NEAR(1.0 * cycles_with(1) / cycles_with(4), 4, 0.3);
}

// A load, and a branch on its value that skips a nop when `is_taken` says so.
template <typename Choice>
MadeUpTrace branchy_loop(int rounds, Choice is_taken) {
  MadeUpTrace made;
  const size_t head = made.add_block({x86::kLoad, x86::kTest, x86::kBranch});
  const size_t skipped = made.add_block({x86::kNop});
  const size_t tail = made.add_block({x86::kJump});
  for (int round = 0; round < rounds; ++round) {
    made.run(head, [&] { return scattered_line(round % 50); });
    if (!is_taken(round)) made.run(skipped);
    made.run(tail);
  }
  return made;
}

MadeUpTrace randomly_branching_loop(int rounds) {
  std::mt19937_64 random(1);
  return branchy_loop(rounds, [&](int /*round*/) { return random() % 2 == 0; });
}

int64_t mispredictions_in(const ModelledCall& modelled) {
  return std::ranges::count(modelled.outcomes.predictions, Prediction::kWrong);
}

TEST(BranchPredictor, LearnsPatternsAndRepeatedCallsButNotChance) {
  const MadeUpTrace periodic = branchy_loop(400, [](int round) { return round % 7 < 2; });
  EXPECT_LT(mispredictions_in(ModelledCall(periodic, test_core(), 0)), 25);
  const MadeUpTrace chance = randomly_branching_loop(400);
  EXPECT_NEAR(mispredictions_in(ModelledCall(chance, test_core(), 0)), 200, 40);
  EXPECT_LT(mispredictions_in(ModelledCall(chance, test_core(), 12)), 20);
}

TEST(BranchPredictor, CountsALoopAsLongAsItsHistory) {
  const MadeUpTrace made = branchy_loop(1000, [](int round) { return round % 100 == 0; });
  EXPECT_GE(mispredictions_in(ModelledCall(made, test_core("znver3"))), 9);
  EXPECT_LE(mispredictions_in(ModelledCall(made, test_core("znver4"), 4)), 1);
}

TEST(BranchPredictor, KeepsWhatItHasLearnedThroughAScrubUnlessThatIsDeep) {
  const MadeUpTrace made = randomly_branching_loop(400);
  const auto mispredictions = [&](bool is_deep) {
    std::mt19937_64 random(1);
    Preparation scrub = plan_actions({}, {.branches = Branches::kCold}, {}, random);
    if (is_deep) scrub.deepen_scrub();
    return mispredictions_in(
        ModelledCall(made, test_core(), 12, [&](MachineState& state) { state.prepare(scrub); }));
  };
  EXPECT_LT(mispredictions(false), 100);
  EXPECT_NEAR(mispredictions(true), 200, 40);
}

TEST(CoreModel, ChargesAFlushToItsBranch) {
  const MadeUpTrace made = randomly_branching_loop(400);
  const ModelledCall modelled(made, test_core(), 1,
                              [](MachineState& state) { state.forget_branches(); });
  const Attribution attribution = attribute(modelled.call, modelled.timeline);
  EXPECT_EQ(attribution.instructions.at(2).cycles(CommitState::kFlushed),
            attribution.total.cycles(CommitState::kFlushed));
  EXPECT_GT(attribution.total.cycles(CommitState::kFlushed), 0.4 * modelled.timeline.cycles());
  EXPECT_LT(modelled.cycles_if({.predicted = {made.address_of(0, 2)}}),
            modelled.timeline.cycles() / 3);

  std::mt19937_64 random(1);
  const auto errors = sampling_errors(modelled.call, modelled.timeline, {1000, 3000}, random);
  EXPECT_LT(errors.front(), 0.03);
  EXPECT_GT(errors.at(static_cast<size_t>(SamplerKind::kNextCommitting)), 0.4);
}

TEST(CriticalPath, WalksFromAMispredictionToTheMissBehindIt) {
  const ModelledCall modelled(branchy_loop(1, [](int /*round*/) { return true; }), test_core(), 1,
                              [](MachineState& state) {
                                state.forget_branches();
                                state.place(Address(scattered_line(0)), Level::kDram);
                              });
  const StallWalk walk = walk_to_root(modelled.call, modelled.timeline, 2);
  EXPECT_EQ(walk.edges.front().wait, Wait::kMispredict);
  EXPECT_EQ(walk.root.wait, Wait::kCacheMiss);
  EXPECT_EQ(walk.root.instruction, 0U);
}

TEST(MachineState, FollowsTheRunnersActions) {
  const MadeUpTrace made = scattered_loop_of({x86::kChase}, 4);
  Footprint footprint;
  for (const Access& access : made.trace.accesses) footprint.lines.push_back({access.range.start});
  std::mt19937_64 random(1);
  for (const Level level : {Level::kL1, Level::kL2, Level::kL3, Level::kDram}) {
    const ModelledCall modelled(made, test_core(), 0, [&](MachineState& state) {
      state.prepare(plan_actions(footprint, {.data = Residency::all_in(level)},
                                 {Recipe::kPrefetch, Recipe::kDemote}, random));
    });
    EXPECT_EQ(modelled.timeline.steps[2].events.data_level, level);
  }
}

TEST(CallDecoder, CutsALongCall) {
  const MadeUpTrace made = straight_run_of({x86::kAdd, x86::kLoad}, 10);
  const DecodedCall cut = decoder_for("znver3").decode(made.trace, 5);
  EXPECT_FALSE(cut.is_whole);
  EXPECT_EQ(cut.steps.size(), 5U);
  EXPECT_EQ(cut.accesses.size(), 2U);
  EXPECT_TRUE(decoder_for("znver3").decode(made.trace, 20).is_whole);
}

TEST(CallDecoder, MarksWhatTheSchedulingModelLacks) {
  const Bytes wide_add = {0x62, 0xf1, 0x75, 0x48, 0xfe, 0xc2};  // vpaddd zmm0, zmm1, zmm2
  const MadeUpTrace made = straight_run_of({wide_add}, 1);
  EXPECT_TRUE(decoder_for("znver3").decode(made.trace).at(0).cost.is_guess);
  EXPECT_FALSE(decoder_for("skylake-avx512").decode(made.trace).at(0).cost.is_guess);
  EXPECT_FALSE(decoder_for("znver4").decode(made.trace).at(0).cost.is_guess);
}

TEST(CoreParameters, AreThereForAnyHost) {
  const MadeUpTrace made = straight_run_of({x86::kAdd}, 50);
  EXPECT_NEAR(ModelledCall(made, test_core(host_core().cpu)).timeline.cycles(), 50, 5);
  EXPECT_NE(error_from([] { core_named("pentium"); }).find("'pentium'"), std::string::npos);
}

}  // namespace
}  // namespace microflow
