#include "measure/calibration.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "binary/x86/assembler.h"
#include "measure/timer.h"
#include "measure/timing.h"
#include "stats/distribution.h"

namespace microflow {
namespace {

constexpr Address kChaseCode(0x1000'0000);
constexpr Address kNodes(0x2000'0000);
// The chain has few enough pages to fit in the first-level TLB, and uses few enough cache sets for
// Recipe::kSweepSets.
constexpr size_t kLoads = 24;
constexpr size_t kSets = 12;
constexpr size_t kTimings = 15;
// Levels count as different if they are this far apart.
constexpr double kLeastRatio = 1.5;

class Chain : public MemorySource {
 public:
  // The nodes are about `spacing` pages apart.
  explicit Chain(size_t spacing = 7) {
    Assembler code;
    for (size_t index = 0; index < kLoads; ++index)
      code.emit(Mnemonic::kMov, {kRax, MemoryAt{kRax}});
    code_ = code.emit(Mnemonic::kRet).code();
    std::mt19937_64 random(1);
    std::vector<Address> nodes;
    nodes.reserve(kLoads);
    for (size_t index = 0; index < kLoads; ++index) {
      // Each node has its own page and a scattered offset, so that no prefetcher can guess the
      // next.
      nodes.push_back(kNodes + (index * spacing + random() % 4) * kPageSize +
                      (index * 5 % kSets * 5 + 2) * kLineSize);
    }
    std::ranges::shuffle(nodes, random);
    for (size_t index = 0; index < kLoads; ++index) {
      const auto bytes = std::make_shared<PageBytes>();
      const Address next = nodes[(index + 1) % kLoads];
      std::memcpy(&bytes->at(nodes[index].page_offset()), &next, sizeof next);
      call.pages.push_back({{nodes[index].page(), PROT_READ | PROT_WRITE, bytes}, bytes});
      footprint.lines.push_back({.address = nodes[index], .popularity = 1});
      footprint.tlb_lines.push_back(nodes[index].page() +
                                    (nodes[index].page_offset() + kPageSize / 2 + kLineSize) %
                                        kPageSize);
    }
    call.input = {{.mxcsr = VectorRegisters::kDefaultControl, .entry = kChaseCode.value()}};
    call.input.registers[kRax] = call.returned[0] = nodes.front().value();
    call.return_mask[0] = ~uint64_t{0};
    call.limit_ns = kSecond;
  }

  std::optional<CodeImage> code_at(Address /*address*/) override {
    return CodeImage{page_range(kChaseCode), code_};
  }
  std::optional<Page> page_at(Address /*page*/) override { return std::nullopt; }
  Verdict explain_missing(Address /*address*/) override {
    return {Status::kFault, "the chain is broken"};
  }

  CheckedCall call;
  Footprint footprint;

 private:
  Bytes code_;
};

// Whether CallOutput::segment reveals a page fault here. Some CPUs and kernels keep the segment
// register across an interrupt.
bool exception_is_noticed() {
  RunnerProcess runner;
  runner.map(page_range(kChaseCode));
  runner.write(
      kChaseCode,
      Assembler().emit(Mnemonic::kMov, {kRax, MemoryAt{kRdi}}).emit(Mnemonic::kRet).code());
  runner.protect(page_range(kChaseCode), PROT_READ | PROT_EXEC);
  runner.map(page_range(kNodes));
  CallStart input{{.mxcsr = VectorRegisters::kDefaultControl, .entry = kChaseCode.value()}};
  input.registers[kRdi] = kNodes.value();
  const RunnerProcess::Slot faulting = runner.call(input);
  runner.flush();
  return runner.frame(faulting).output.segment == 0;
}

}  // namespace

Calibration calibrate(OwnCore& own_core) {
  const TickRate rate;
  Chain chain;
  TimingSession session({&chain, {kChaseCode}, {&chain.call}});
  std::mt19937_64 random(1);
  const auto ticks_with = [&](const Conditions& conditions, Recipes recipes) {
    std::vector<TimingRequest> requests;
    requests.reserve(kTimings);
    for (size_t index = 0; index < kTimings; ++index) {
      requests.push_back(
          {&chain.call, 1, 0, plan_actions(chain.footprint, conditions, recipes, random)});
    }
    std::vector<double> ticks;
    for (const Timing& timing : own_core.undisturbed([&] { return session.run(requests); })) {
      if (timing.failure)
        fail("cannot calibrate the caches: a chain of loads {}", timing.failure->detail);
      ticks.push_back(timing.ticks);
    }
    return (median(ticks) - estimate_timer_cost(session.timer_ticks()).ticks) / kLoads;
  };
  const auto ticks_in = [&](Level level, Recipe recipe) {
    return ticks_with({.data = Residency::all_in(level)}, {recipe, recipe});
  };

  Calibration result;
  std::array<double, kLevelNames.size()> ticks{};
  ticks.front() = ticks_in(Level::kL1, Recipe::kPrefetch);
  ticks.back() = ticks_in(Level::kDram, Recipe::kPrefetch);
  // Chooses the recipe that makes loads slowest while staying under `ceiling`, and so clear of the
  // next level. A cheaper recipe, listed earlier, wins if it comes close.
  const auto choose = [&](Level level, std::initializer_list<Recipe> recipes, double ceiling,
                          Recipe& chosen) {
    double& best = ticks.at(static_cast<size_t>(level));
    for (const Recipe recipe : recipes) {
      const double measured = ticks_in(level, recipe);
      const bool best_works =
          best > kLeastRatio * ticks.at(static_cast<size_t>(level) - 1) && best < ceiling;
      if (best != 0 && (measured < ceiling ? best < ceiling && measured < 1.2 * best : best_works))
        continue;
      best = measured;
      chosen = recipe;
    }
  };
  // Neither is a prefetch, which Zen 5 carries out here and then drops among a real call's lines.
  choose(Level::kL2, {Recipe::kSweepSets, Recipe::kSweepCache}, 6 * ticks.front(),
         result.recipes.l2);
  choose(Level::kL3, {Recipe::kDemote, Recipe::kSweepSets, Recipe::kSweepCache},
         ticks.back() / kLeastRatio, result.recipes.l3);
  const double cold_tlb_ticks = ticks_with({.cold_tlb_share = 1}, {}) - ticks.front();

  const Clock clock(rate, session.timer_ticks(), session.chain_ticks());
  for (size_t level = 0; level < ticks.size(); ++level) {
    result.load_ns.at(level) = ticks.at(level) * clock.ns_per_tick;
    if (level == 0 || level + 1 == ticks.size()) continue;
    if (ticks.at(level) < kLeastRatio * ticks.at(level - 1))
      result.same_as.at(level) = static_cast<Level>(level - 1);
    if (ticks.back() < kLeastRatio * ticks.at(level)) result.same_as.at(level) = Level::kDram;
  }
  if (ticks.back() < kLeastRatio * ticks.front()) result.same_as.back() = Level::kL1;
  result.cold_tlb_ns = cold_tlb_ticks * clock.ns_per_tick;
  result.timer_cost_ns = clock.timer.ticks * clock.ns_per_tick;
  result.noise_ns = clock.resolution_ns();
  result.ns_per_cycle = clock.ns_per_cycle();
  result.detects_interrupts = exception_is_noticed();
  return result;
}

Calibration calibrate_closely(OwnCore& own_core) {
  std::vector<Calibration> all(5);
  for (Calibration& each : all) each = calibrate(own_core);
  Calibration result = all.front();
  const auto median_of = [&](auto ns_in) {
    std::vector<double> cycles;
    cycles.reserve(all.size());
    for (const Calibration& each : all) cycles.push_back(ns_in(each) / each.ns_per_cycle);
    return median(cycles) * result.ns_per_cycle;
  };
  for (size_t level = 0; level < result.load_ns.size(); ++level)
    result.load_ns.at(level) =
        median_of([&](const Calibration& each) { return each.load_ns.at(level); });
  result.cold_tlb_ns = median_of([](const Calibration& each) { return each.cold_tlb_ns; });
  return result;
}

double measure_cold_walk_ns(OwnCore& own_core) {
  // As in a large heap, each node has its entry in another page of the page table.
  constexpr size_t kSpacing = 523;
  const TickRate rate;
  Chain chain(kSpacing);
  TimingSession session({&chain, {kChaseCode}, {&chain.call}});
  std::mt19937_64 random(1);
  const auto ticks_with = [&](double cold_share) {
    const Conditions conditions{.data = Residency::all_in(Level::kDram),
                                .cold_tlb_share = cold_share,
                                .cold_page_table_share = cold_share};
    std::vector<double> ticks;
    for (size_t index = 0; index < kTimings; ++index) {
      const std::array requests = {
          TimingRequest{&chain.call, 0, 0, plan_actions(chain.footprint, conditions, {}, random)}};
      own_core.wait();
      ticks.push_back(session.run(requests).front().ticks);
    }
    return median(ticks) / kLoads;
  };
  const double ticks = ticks_with(1) - ticks_with(0);
  return ticks * Clock(rate, session.timer_ticks(), session.chain_ticks()).ns_per_tick;
}

std::vector<std::string> Calibration::doubts_about(const Conditions& conditions) const {
  std::vector<std::string> doubts;
  for (size_t index = 0; index < same_as.size(); ++index) {
    const auto uses = [&](const Residency& each) {
      return each.share_in(static_cast<Level>(index)) > 0;
    };
    const bool is_used = uses(conditions.data) || uses(conditions.code) ||
                         std::ranges::any_of(conditions.rules, uses, &CacheRule::residency);
    if (!is_used || !same_as.at(index)) continue;
    const auto other = static_cast<size_t>(*same_as.at(index));
    doubts.push_back(fmt::format(
        "{} cannot be told from {} on this machine: a load takes {:.1f} ns and {:.1f} ns",
        kLevelNames.at(index), kLevelNames.at(other), load_ns.at(index), load_ns.at(other)));
  }
  if (conditions.cold_tlb_share > 0 && cold_tlb_ns < load_ns.front() / 2)
    doubts.emplace_back("a cold TLB cannot be told from a warm one on this machine");
  return doubts;
}

}  // namespace microflow
