#include "mfir/scenario_pass.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "mfir/memory_hierarchy.h"
#include "stats/distribution.h"

namespace microflow {
namespace {

// A new process has cold page tables and predictors, which production did not.
constexpr int kSettlingPasses = 2;
// The CPU's predictors outlive a process, so they have seen a short pass many times.
constexpr uint64_t kMostModelledSettlings = 8;
constexpr uint64_t kSettlingInstructions = 2'000'000;
constexpr size_t kLeastCallsToStartCold = 100;

// The data lines that those instructions touch, or that any does.
std::set<Address> lines_touched_by(const DecodedCall& call,
                                   const std::set<uint64_t>& instructions) {
  std::set<Address> lines;
  for (const Access& access : call.accesses) {
    if (access.range.size() > kMaxPagesPerCall * kPageSize ||
        (!instructions.empty() && !instructions.contains(call.at(access.step).instruction.address)))
      continue;
    for_each_line(access.range, [&](Address line) { lines.insert(line); });
  }
  return lines;
}

// The part of a footprint that is on those lines, with the spare lines of their pages.
Footprint narrowed_to(Footprint footprint, const std::set<Address>& lines) {
  std::erase_if(footprint.lines, [&](const Line& line) { return !lines.contains(line.address); });
  std::erase_if(footprint.tlb_lines, [&](Address spare) {
    const auto next = lines.lower_bound(spare.page());
    return next == lines.end() || next->page() != spare.page();
  });
  return footprint;
}

// Loads all that the footprint lists, and does nothing else.
Actions loads_of(Footprint footprint, uint64_t seed) {
  std::mt19937_64 random(seed);
  footprint.frame = {};
  return plan_actions(footprint, {}, {}, random).actions;
}

void append_actions(Actions& actions, const Actions& more) {
  actions.insert(actions.end(), more.begin(), more.end());
}

bool repeats_calls(const PassShots& shots) {
  return std::ranges::any_of(shots, [](const Shot& shot) { return shot.warm_ups > 0; });
}

}  // namespace

ScenarioPass::ScenarioPass(CallSample& sample, const StateSource& state_of, Recipes recipes,
                           const CoreParameters& core)
    : workload_(sample.space().workload()), recipes_(recipes), settled_(core) {
  std::mt19937_64 random(1);
  uint64_t instructions = 0;
  bool is_conditioned = false;
  for (const SampledCall& call : sample.calls()) {
    std::optional<Conditions> conditions = state_of(random);
    is_conditioned = conditions.has_value();
    // A call that repeats itself owes nothing to those before it.
    if (!call.is_studied && conditions && conditions->branches == Branches::kTrained) continue;
    // The others are there for the predictors' sake, and conditioning takes far longer than a call.
    if (!call.is_studied) conditions.reset();
    turns_.push_back({&call, std::move(conditions), random()});
    instructions += call.decoded.steps.size();
  }
  for (uint64_t left =
           std::clamp<uint64_t>(kSettlingInstructions / instructions, 1, kMostModelledSettlings);
       left > 0; --left) {
    for (const Turn& turn : turns_) settled_.run(turn.call->decoded);
  }
  starts_cold_ = !is_conditioned && !do_lines_outlast_a_pass();
  if (!starts_cold_) return;
  Preparation lost;
  for (const Turn& turn : turns_) {
    for (const Line& line : turn.call->subject->footprint.lines)
      lost.flushed_early.push_back(line.address);
  }
  settled_.prepare(lost);
  settled_.flush_tlbs();
}

// Between two passes, this process and the machine's other tenants use the caches too, which the
// model cannot know. So a pass is timed as it comes, and after the caches have been swept.
bool ScenarioPass::do_lines_outlast_a_pass() const {
  constexpr int kRounds = 3;
  constexpr double kMostShareOfSwept = 0.6;
  // A short pass is over before anything else runs.
  if (turns_.size() < kLeastCallsToStartCold) return true;
  const PassShots plain = plain_shots();
  TimingSession session(workload_);
  for (int pass = 0; pass < kSettlingPasses; ++pass) session.run(plain);
  std::array<std::vector<std::vector<double>>, 2> ticks;
  for (int round = 0; round < 2 * kRounds; ++round) {
    if (round % 2 == 1) sweep_last_cache();
    const std::vector<Timing> timings = session.run(plain);
    ticks.at(round % 2).resize(timings.size());
    for (size_t call = 0; call < timings.size(); ++call)
      ticks.at(round % 2)[call].push_back(timings[call].ticks);
  }
  const double timer = estimate_timer_cost(session.timer_ticks()).ticks;
  std::array<double, 2> totals{};
  for (size_t side = 0; side < totals.size(); ++side) {
    for (const std::vector<double>& call : ticks.at(side)) totals.at(side) += median(call) - timer;
  }
  return totals[0] < kMostShareOfSwept * totals[1];
}

Shot ScenarioPass::shot_for(const Turn& turn, const Intervention& intervention) const {
  using Kind = Intervention::Kind;
  const Subject& subject = *turn.call->subject;
  const Kind kind = turn.call->weight > 0 ? intervention.kind : Kind::kNone;
  std::optional<Conditions> conditions = turn.conditions;
  // Repetition leaves nothing to be warmed that fits in the caches.
  const bool is_repeated = conditions && conditions->branches == Branches::kTrained;
  if (kind == Kind::kKeepCode && conditions) conditions->code = Residency::all_in(Level::kL1);
  if (kind == Kind::kTrainBranches) {
    if (!conditions) conditions.emplace();
    conditions->branches = Branches::kTrained;
    conditions->cold_branch_share = 0;
  }
  // The seed stays the same, and so does the fate of every line that is not changed.
  Shot shot = conditions
                  ? plan_shot(subject.checked, subject.footprint, *conditions, recipes_, turn.seed)
                  : Shot{.call = &subject.checked};
  shot.is_gauged = turn.call->is_studied;
  Actions& actions = shot.preparation.actions;
  if (is_repeated && (actions.empty() || kind == Kind::kTouchFirst)) return shot;
  if (kind == Kind::kLoadData || kind == Kind::kWarmTlb) {
    Footprint part = narrowed_to(subject.footprint,
                                 lines_touched_by(turn.call->decoded, intervention.instructions));
    if (kind == Kind::kWarmTlb) part.lines.clear();
    append_actions(actions, loads_of(std::move(part), turn.seed));
  }
  // Both walk the page tables, so no flush is early enough to leave those cold.
  if (kind == Kind::kTouchFirst || kind == Kind::kTrainBranches) {
    Actions first = kind == Kind::kTouchFirst ? loads_of(subject.footprint, turn.seed) : Actions();
    append_actions(first, flushes_of(std::exchange(shot.preparation.flushed_early, {})));
    actions.insert(actions.begin(), first.begin(), first.end());
  }
  return shot;
}

PassShots ScenarioPass::shots(const Intervention& intervention) const {
  PassShots shots;
  for (const Turn& turn : turns_) shots.push_back(shot_for(turn, intervention));
  deepen_some_scrubs(shots);
  return shots;
}

PassShots ScenarioPass::plain_shots() const {
  PassShots shots;
  for (const Turn& turn : turns_) shots.push_back({.call = &turn.call->subject->checked});
  return shots;
}

std::vector<Outcomes> ScenarioPass::model(const PassShots& shots) const {
  MachineState state(settled_);
  std::vector<Outcomes> studied;
  for (size_t index = 0; index < turns_.size(); ++index) {
    const SampledCall& call = *turns_[index].call;
    for (uint32_t done = 0; done < shots[index].warm_ups; ++done) state.run(call.decoded);
    state.prepare(shots[index].preparation);
    Outcomes outcomes = state.run(call.decoded);
    if (call.is_studied) studied.push_back(std::move(outcomes));
  }
  return studied;
}

PassRun ScenarioPass::run_once(const std::vector<PassShots>& variants, uint64_t seed,
                               const TickRate& tick_rate, OwnCore& own_core) const {
  // No variant gains from its place; but repetition trains the predictors for whatever follows.
  std::vector<size_t> order(variants.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937_64(seed));
  std::stable_partition(order.begin(), order.end(),
                        [&](size_t each) { return !repeats_calls(variants[each]); });
  TimingSession session(workload_);
  own_core.bring_up_to_speed();
  const PassShots plain = plain_shots();
  for (int pass = 0; pass < kSettlingPasses; ++pass) {
    if (pass + 1 == kSettlingPasses) own_core.wait();
    session.run(plain);
  }
  std::vector<std::vector<Timing>> timings(variants.size());
  for (const size_t variant : order) {
    if (starts_cold_) sweep_last_cache();
    own_core.wait();
    timings[variant] = session.run(variants[variant]);
  }
  // Each run has a clock of its own, since the CPU's frequency drifts.
  const Clock clock(tick_rate, session.timer_ticks(), session.chain_ticks());
  PassRun run{std::vector<std::vector<double>>(variants.size()),
              {},
              clock.ns_per_cycle(),
              clock.resolution_ns()};
  for (size_t index = 0; index < turns_.size(); ++index) {
    if (!turns_[index].call->is_studied) continue;
    double& width = run.widths.emplace_back(timings.front()[index].width);
    for (size_t variant = 0; variant < variants.size(); ++variant) {
      const Timing& timing = timings[variant][index];
      if (timing.failure)
        fail("call {} {}", turns_[index].call->subject->call.id, timing.failure->detail);
      run.cycles[variant].push_back(clock.ns(timing.ticks) / clock.ns_per_cycle());
      width = std::min(width, timing.width);
    }
  }
  return run;
}

PassTimings ScenarioPass::time(const std::vector<PassShots>& variants, int runs,
                               const TickRate& tick_rate, OwnCore& own_core,
                               Progress& progress) const {
  std::vector<PassRun> made;
  for (int unshared = 0; std::ssize(made) < runs || (unshared < runs && own_core.has_patience());
       unshared = unshared_runs(made, own_core)) {
    const int done = own_core.has_patience() ? unshared : static_cast<int>(made.size());
    progress.bar(fmt::format("timing, run {} of {}", done + 1, runs),
                 static_cast<double>(done) / runs);
    const auto run = [&] { made.push_back(run_once(variants, made.size(), tick_rate, own_core)); };
    std::ssize(made) < runs ? run() : own_core.spend_on(run);
  }
  return keep_least_shared(made, runs, own_core);
}

}  // namespace microflow
