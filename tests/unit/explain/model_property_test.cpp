// Properties that must hold for any trace on any core.
#include "../property.h"
#include "explain/analysis/critical_path.h"
#include "modelled_call.h"
#include "samplers.h"

namespace microflow {
namespace {

const std::vector<Bytes> kAnyInstruction = {
    x86::kAdd,
    x86::kMultiply,
    x86::kMultiplyApart,
    x86::kDivide,
    x86::kZero,
    x86::kNop,
    x86::kChase,
    x86::kLoad,
    x86::kStore,
    x86::kStoreByte,
    x86::kAddToMemory,
    x86::kTest,
    {0x50},                                // push rax
    {0x48, 0xf7, 0xf1},                    // div rcx
    {0xc5, 0xfe, 0x6f, 0x07},              // vmovdqu ymm0, [rdi]
    {0x62, 0xf1, 0x75, 0x48, 0xfe, 0xc2},  // vpaddd zmm0, zmm1, zmm2
    {0x0f, 0x18, 0x0f},                    // prefetcht0 [rdi]
    {0x0f, 0xae, 0xe8},                    // lfence
    {0xf0, 0x48, 0x01, 0x07},              // lock add [rdi], rax
    {0xf3, 0xa4},                          // rep movsb
};
const std::vector<Bytes> kAnyBranch = {x86::kBranch, x86::kBranch, x86::kJump,
                                       x86::kReturn, {0xff, 0xe0}, {0xe8, 0, 0, 0, 0}};

// A random core, often with queues small enough to fill up.
CoreParameters any_core(std::mt19937_64& random) {
  CoreParameters core =
      test_core(std::array{"znver3", "znver4", "skylake", "sapphirerapids"}.at(random() % 4));
  for (uint32_t* size : {&core.fetch_width, &core.dispatch_width, &core.commit_width, &core.window,
                         &core.fetch_queue, &core.scheduler, &core.load_queue, &core.store_queue,
                         &core.miss_buffers, &core.page_walkers}) {
    if (random() % 4 == 0) *size = 1 + random() % 8;
  }
  core.data_cache = core.data_tlb = {8, 2};
  core.second_cache = core.second_tlb = {32, 4};
  core.last_cache = {128, 4};
  return core;
}

ModelledCall any_call(uint64_t seed) {
  std::mt19937_64 random(seed);
  MadeUpTrace made;
  const size_t block_count = 1 + random() % 6;
  for (size_t block = 0; block < block_count; ++block) {
    std::vector<Bytes> code(random() % 10);
    for (Bytes& each : code) each = kAnyInstruction[random() % kAnyInstruction.size()];
    code.push_back(kAnyBranch[random() % kAnyBranch.size()]);
    made.add_block(code);
  }
  const uint64_t spread = uint64_t{8} << random() % 18;
  uint64_t stream = 0x2000'0000;
  for (size_t left = 1 + random() % 50; left > 0; --left) {
    made.run(random() % block_count,
             [&] { return random() % 3 == 0 ? stream += 64 : 0x1000'0000 + random() % spread; });
  }
  return ModelledCall(made, any_core(random), static_cast<int>(random() % 2));
}

PROPERTY(Attribution, SumsExactlyToTheTotal, (uint64_t seed)) {
  const ModelledCall modelled = any_call(seed);
  const Attribution attribution = attribute(modelled.call, modelled.timeline);
  uint64_t parts = 0;
  for (const ChargedTime& time : attribution.instructions) parts += time.total_parts();
  RC_ASSERT(parts == modelled.timeline.cycles() * ChargedTime::kPartsPerCycle);
  RC_ASSERT(parts == attribution.total.total_parts());

  const TopDown shares = modelled_top_down(modelled.call, modelled.timeline, modelled.core);
  RC_ASSERT(std::abs(shares.retiring + shares.bad_speculation + shares.front_end + shares.back_end -
                     1) < 1e-9);
}

PROPERTY(Attribution, IsWhatTipSeesInEveryCycle, (uint64_t seed)) {
  const Timeline timeline = any_call(seed).timeline;
  std::vector<uint64_t> parts(timeline.steps.size());
  // The steps that TIP samples can change only at these cycles, so the others need no visit.
  std::set<Cycle> changes = {0};
  for (const TimedStep& step : timeline.steps) {
    const Cycle commit = step[Stage::kCommit].cycle;
    changes.insert({step[Stage::kFetch].cycle, commit - 1, commit});
  }
  Cycle before = 0;
  for (const Cycle cycle : changes) {
    if (cycle == 0) continue;
    const auto [first, count] = sample_at(timeline, SamplerKind::kTip, cycle);
    for (StepIndex step = first; step < first + count; ++step)
      parts[step] += (cycle - before) * ChargedTime::kPartsPerCycle / count;
    before = cycle;
  }
  for (StepIndex step = 0; step < parts.size(); ++step)
    RC_ASSERT(parts[step] == time_charged_to(timeline, step).total_parts());
}

PROPERTY(CriticalPath, SumsExactlyToTheTotal, (uint64_t seed)) {
  const ModelledCall modelled = any_call(seed);
  const uint64_t total = modelled.timeline.cycles();
  uint64_t by_edge = 0;
  for_each_critical_edge(modelled.timeline, [&](const WaitEdge& edge) { by_edge += edge.cycles; });
  RC_ASSERT(by_edge == total);
  const CriticalPath path = critical_path(modelled.call, modelled.timeline);
  RC_ASSERT(std::accumulate(path.cycles_by_wait.begin(), path.cycles_by_wait.end(), 0UL) == total);
  uint64_t by_share = 0;
  for (const PathShare& share : path.shares) by_share += share.cycles;
  RC_ASSERT(by_share == total);
  RC_ASSERT(modelled.cycles_if({}) == total);
}

PROPERTY(Timeline, HasEdgesThatLeadBackInTimeAndInOrder, (uint64_t seed)) {
  const ModelledCall modelled = any_call(seed);
  const Timeline& timeline = modelled.timeline;
  bool holds = true;
  for (StepIndex step = 0; step < timeline.steps.size(); ++step) {
    Cycle earlier_stage = 0;
    for (size_t index = 0; index < kStageNames.size(); ++index) {
      const Moment to{step, static_cast<Stage>(index)};
      const Moment from = timeline.edge_into(to).from;
      const Cycle cycle = timeline.cycle_of(to);
      holds &= std::exchange(earlier_stage, cycle) <= cycle && timeline.cycle_of(from) <= cycle;
      holds &= from.step == WaitEdge::kStart
                   ? to == Moment()
                   : std::tie(from.step, from.stage) < std::tie(to.step, to.stage);
    }
  }
  RC_ASSERT(holds);
  const StallWalk walk = walk_to_root(modelled.call, timeline, seed % timeline.steps.size());
  RC_ASSERT(walk.root.cycles > 0U);
  for (size_t index = 1; index < walk.edges.size(); ++index)
    RC_ASSERT(walk.edges[index].to == walk.edges[index - 1].from);
}

}  // namespace
}  // namespace microflow
