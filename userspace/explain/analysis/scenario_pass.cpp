#include "explain/analysis/scenario_pass.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "explain/core/memory_hierarchy.h"
#include "stats/distribution.h"

namespace microflow {
namespace {

// Untimed passes at the start of each run. A new process has cold page tables and predictors, which
// production did not have.
constexpr int kSettlingPasses = 2;
// The real predictors keep their state across processes, so they have seen a short pass many times.
// The model gets up to this many warm-up passes to match.
constexpr uint64_t kMostModelledSettlings = 8;
constexpr uint64_t kSettlingInstructions = 2'000'000;
constexpr size_t kLeastCallsToStartCold = 100;

std::set<Address> lines_warmed_by(const Intervention& intervention, const DecodedCall& call) {
  if (!intervention.lines.empty()) {
    const auto own = intervention.lines.find(&call);
    return own == intervention.lines.end() ? std::set<Address>() : own->second;
  }
  const std::set<uint64_t>& sites = intervention.sites;
  std::set<Address> lines;
  for (const Access& access : call.accesses) {
    if (access.range.size() > kMaxPagesPerCall * kPageSize ||
        (!sites.empty() && !sites.contains(call.at(access.step).site)))
      continue;
    for_each_line(access.range, [&](Address line) { lines.insert(line); });
  }
  return lines;
}

// Keeps only `lines` in the footprint, and only those of its TLB-warming lines that are on the same
// pages.
Footprint narrowed_to(Footprint footprint, const std::set<Address>& lines) {
  std::erase_if(footprint.lines, [&](const Line& line) { return !lines.contains(line.address); });
  std::erase_if(footprint.tlb_lines, [&](Address spare) {
    const auto next = lines.lower_bound(spare.page());
    return next == lines.end() || next->page() != spare.page();
  });
  return footprint;
}

// Actions that load everything in the footprint, and do nothing else.
Actions loads_of(Footprint footprint, uint64_t seed) {
  std::mt19937_64 random(seed);
  footprint.frame = {};
  return plan_actions(footprint, {}, {}, random).actions;
}

void append_actions(Actions& actions, const Actions& more) {
  actions.insert(actions.end(), more.begin(), more.end());
}

bool repeats_calls(const PassRequests& requests) {
  return std::ranges::any_of(requests,
                             [](const TimingRequest& request) { return request.warm_ups > 0; });
}

}  // namespace

ScenarioPass::ScenarioPass(CallSample& sample, const StateSource& state_of, Recipes recipes,
                           const CoreParameters& core)
    : workload_(sample.space().workload()), recipes_(recipes), settled_(core) {
  std::mt19937_64 random(1);
  uint64_t instructions = 0;
  bool has_states = false;
  for (const SampledCall& call : sample.calls()) {
    std::optional<Conditions> conditions = state_of(random);
    has_states = conditions.has_value();
    is_conditioned_ = has_states && !conditions->only_flushes;
    // A call that is trained by repetition does not depend on the calls before it, so the unstudied
    // calls can be skipped.
    if (!call.is_studied && conditions && conditions->branches == Branches::kTrained) continue;
    // Unstudied calls run only to exercise the predictors. Do not set up their state, which takes
    // far longer than the call itself.
    if (!call.is_studied && is_conditioned_) conditions.reset();
    schedule_.push_back({&call, std::move(conditions), random()});
    instructions += call.decoded.steps.size();
  }
  for (uint64_t left =
           std::clamp<uint64_t>(kSettlingInstructions / instructions, 1, kMostModelledSettlings);
       left > 0; --left) {
    for (const ScheduledCall& scheduled : schedule_) settled_.run(scheduled.call->decoded);
  }
  starts_cold_ = !has_states && !do_lines_outlast_a_pass();
  if (!starts_cold_ && (is_conditioned_ || !sweeps_before(requests()))) return;
  for (const ScheduledCall& scheduled : schedule_) {
    Preparation lost;
    for (const Line& line : scheduled.call->subject->footprint.lines)
      lost.flushed_early.push_back(line.address);
    settled_.prepare(lost);
  }
  settled_.flush_tlbs();
}

// Whether the calls' data stays cached from one pass to the next. In between, this process and the
// machine's other users evict lines, which the model cannot know. So this measures it, by comparing
// the time of an ordinary pass with that of a pass after the caches have been swept.
bool ScenarioPass::do_lines_outlast_a_pass() const {
  constexpr int kRounds = 3;
  constexpr double kMostShareOfSwept = 0.6;
  // A short pass is over before anything else runs.
  if (schedule_.size() < kLeastCallsToStartCold) return true;
  const PassRequests plain = plain_requests();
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

TimingRequest ScenarioPass::request_for(const ScheduledCall& scheduled,
                                        const Intervention& intervention) const {
  using Kind = Intervention::Kind;
  const Subject& subject = *scheduled.call->subject;
  const Kind kind = scheduled.call->weight > 0 ? intervention.kind : Kind::kNone;
  std::optional<Conditions> conditions = scheduled.conditions;
  // A repeated call has already warmed everything of its own that fits in the caches.
  const bool is_repeated = conditions && conditions->branches == Branches::kTrained;
  if (kind == Kind::kKeepCode && conditions) conditions->spares_code = true;
  if (kind == Kind::kTrainBranches) {
    if (!conditions) conditions.emplace();
    conditions->branches = Branches::kTrained;
    conditions->cold_branch_share = 0;
  }
  // Every variant uses the same seed, so the lines that it does not change get the same cache
  // levels.
  TimingRequest request = conditions ? plan_request(subject.checked, subject.footprint, *conditions,
                                                    recipes_, scheduled.seed)
                                     : TimingRequest{.call = &subject.checked};
  request.is_gauged = scheduled.call->is_studied;
  Actions& actions = request.preparation.actions;
  if (is_repeated && (actions.empty() || kind == Kind::kTouchFirst)) return request;
  if (kind == Kind::kLoadData || kind == Kind::kWarmTlb) {
    Footprint part =
        narrowed_to(subject.footprint, lines_warmed_by(intervention, scheduled.call->decoded));
    if (kind == Kind::kWarmTlb) part.lines.clear();
    append_actions(actions, loads_of(std::move(part), scheduled.seed));
  }
  // Both of these interventions walk the page tables. An early flush would no longer leave those
  // cold, so it becomes an ordinary flush here.
  if (kind == Kind::kTouchFirst || kind == Kind::kTrainBranches) {
    Actions first =
        kind == Kind::kTouchFirst ? loads_of(subject.footprint, scheduled.seed) : Actions();
    append_actions(first, flushes_of(std::exchange(request.preparation.flushed_early, {})));
    actions.insert(actions.begin(), first.begin(), first.end());
  }
  return request;
}

PassRequests ScenarioPass::requests(const Intervention& intervention) const {
  PassRequests requests;
  for (const ScheduledCall& scheduled : schedule_)
    requests.push_back(request_for(scheduled, intervention));
  deepen_some_scrubs(requests);
  return requests;
}

PassRequests ScenarioPass::plain_requests() const {
  PassRequests requests;
  for (const ScheduledCall& scheduled : schedule_)
    requests.push_back({.call = &scheduled.call->subject->checked});
  return requests;
}

std::vector<Outcomes> ScenarioPass::model(const PassRequests& requests) const {
  MachineState state(settled_);
  std::vector<Outcomes> studied;
  for (size_t index = 0; index < schedule_.size(); ++index) {
    const SampledCall& call = *schedule_[index].call;
    for (uint32_t done = 0; done < requests[index].warm_ups; ++done) state.run(call.decoded);
    state.prepare(requests[index].preparation);
    Outcomes outcomes = call.is_studied ? state.run_closely(call.decoded) : state.run(call.decoded);
    if (call.is_studied) studied.push_back(std::move(outcomes));
  }
  return studied;
}

PassRun ScenarioPass::run_once(const std::vector<PassRequests>& variants, uint64_t seed,
                               const TickRate& tick_rate, OwnCore& own_core) const {
  // Shuffle the variants, so that none gains from its position. Those that repeat calls go last,
  // since they train the predictors for whatever follows.
  std::vector<size_t> order(variants.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937_64(seed));
  std::stable_partition(order.begin(), order.end(),
                        [&](size_t each) { return !repeats_calls(variants[each]); });
  TimingSession session(workload_);
  own_core.bring_up_to_speed();
  const PassRequests plain = plain_requests();
  for (int pass = 0; pass < kSettlingPasses; ++pass) {
    if (pass + 1 == kSettlingPasses) own_core.wait();
    session.run(plain);
  }
  std::vector<std::vector<Timing>> timings(variants.size());
  for (const size_t variant : order) {
    if (starts_cold_) sweep_last_cache();
    own_core.wait();
    // Waiting may have taken long enough for the caches to lose what the calls before had left.
    if (!is_conditioned_ && !starts_cold_) session.run(plain);
    timings[variant] = session.run(variants[variant]);
  }
  // Calibrate the clock for each run, since the CPU's frequency drifts.
  const Clock clock(tick_rate, session.timer_ticks(), session.chain_ticks());
  PassRun run{std::vector<std::vector<double>>(variants.size()),
              {},
              clock.ns_per_cycle(),
              clock.resolution_ns()};
  for (size_t index = 0; index < schedule_.size(); ++index) {
    if (!schedule_[index].call->is_studied) continue;
    double& width = run.widths.emplace_back(timings.front()[index].width);
    for (size_t variant = 0; variant < variants.size(); ++variant) {
      const Timing& timing = timings[variant][index];
      if (timing.failure)
        fail("call {} {}", schedule_[index].call->subject->call.id, timing.failure->detail);
      run.cycles[variant].push_back(clock.ns(timing.ticks) / clock.ns_per_cycle());
      width = std::min(width, timing.width);
    }
  }
  return run;
}

PassTimings ScenarioPass::time(const std::vector<PassRequests>& variants, int runs,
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
