#include "explain/scenario_choice.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "replay/fit/fit_trials.h"
#include "replay/fit/profile_matcher.h"
#include "replay/fit/state_families.h"

namespace microflow {
namespace {

// A predictor can learn all the branches in about this many instructions.
constexpr uint64_t kLearnableInstructions = 100'000;

std::set<RowId> replayable_calls(const FunctionSummary& function) {
  std::set<RowId> calls;
  for (const Call& call : function.calls) {
    if (can_be_timed(call.verdict.status)) calls.insert(call.id);
  }
  return calls;
}

}  // namespace

ScenarioChoice::ScenarioChoice(const ReplayOptions& options, const FunctionSummary& function,
                               Progress& progress)
    : options_(options),
      function_(function),
      target_(choose_fit_target(function, imported_fit_target(options, progress),
                                replayable_calls(function))),
      custom_(options.custom) {
  std::set<Scenario> asked(options.scenarios.begin(), options.scenarios.end());
  if (options.custom) asked.insert(Scenario::kCustom);
  if (!options.fit_to.empty()) asked.insert(Scenario::kFitted);
  if (asked.size() > 1) {
    fail(
        "explain takes one scenario at a time; --cache, --branch and --tlb mean `custom`, and "
        "--fit-to `fitted`");
  }
  if (!asked.empty()) scenario_ = *asked.begin();
  if (options.custom && options.custom->branches == Branches::kShuffled)
    fail("--branch: explain keeps the calls in one order; use recorded-order");
  if (scenario_ != Scenario::kFitted) return;
  if (is_explored(function) && options.fit_to.empty()) {
    give_up_fitting("a solver made these calls, so they have no production latencies");
  } else if (target_.obstacle) {
    give_up_fitting(*target_.obstacle);
  }
}

void ScenarioChoice::give_up_fitting(const std::string& reason) {
  if (!options_.scenarios.empty() || !options_.fit_to.empty())
    fail("`fitted` is unavailable: {}", reason);
  scenario_ = Scenario::kRecordedOrder;
  has_given_up_ = true;
  notes_.push_back(fmt::format("`fitted` is unavailable: {}.", reason));
}

// The candidates run from warm to cold, and a colder one has to be clearly nearer to win.
void ScenarioChoice::choose_by_samples(SpaceReplay& space, Recipes recipes, Progress& progress) {
  ProfileMatcher matcher(target_.profile, space);
  if (!matcher.is_usable()) return;
  progress.status("comparing states with production's timer samples");
  space.begin_run({}, recipes);
  std::optional<ProfileMatch> best = matcher.match({});
  for (const auto& [family, coldness] : {std::pair(Family::kData, 0.25),
                                         {Family::kData, 0.5},
                                         {Family::kData, 0.75},
                                         {Family::kMemoryAndTlb, 0.5},
                                         {Family::kMemoryAndTlb, 1.0},
                                         {Family::kEverything, 0.5}}) {
    if (!best || best->excess() < best->spread) break;
    const Conditions state = microflow::state_of(family, coldness);
    const std::optional<ProfileMatch> match = matcher.match(in_state("", state));
    if (!match || match->excess() > best->excess() - best->spread) continue;
    best = match;
    custom_ = state;
    scenario_ = Scenario::kCustom;
  }
  space.rest();
  if (custom_) {
    notes_.emplace_back(
        "This state is the one whose timer samples fall most like production's. That tells what is "
        "slow, but not how long a call takes there.");
  }
}

SampleRequest ScenarioChoice::sample_request() const {
  return {options_.call, options_.custom ? options_.custom->rules : std::vector<CacheRule>()};
}

void ScenarioChoice::settle(CallSample& sample, const Calibration& calibration, TickRate& tick_rate,
                            Progress& progress) {
  if (scenario_ == Scenario::kFitted && sample.calls().size() < kLeastCallsToFit) {
    give_up_fitting(fmt::format("a fit takes {} calls, and the model has {}", kLeastCallsToFit,
                                sample.calls().size()));
  }
  if (scenario_ == Scenario::kFitted) {
    std::vector<Subject*> training;
    for (const SampledCall& call : sample.calls()) {
      if (call.subject->call.origin != Origin::kTail) training.push_back(call.subject);
    }
    fit_ = FitTrials(sample.space(), training, calibration.recipes, tick_rate)
               .fit_to(target_,
                       comparable_counts(function_, !options_.fit_to.empty() || target_.is_partial),
                       target_.profile, [&](double done) { progress.bar("fitting", done); });
    sample.space().rest();
    if (target_.is_partial) {
      notes_.push_back(fmt::format(
          "Only {} of production's calls replay. The fit and this explanation are of those.",
          format_percentage(target_.replayed_share)));
    }
    if (fit_->error > kGoodError) {
      notes_.push_back(fmt::format("The fit is poor: its quantiles are about {} from production's.",
                                   format_percentage(fit_->error)));
    }
  }
  if (has_given_up_ && !options_.call)
    choose_by_samples(sample.space(), calibration.recipes, progress);
  const auto state = chief_state();
  uint64_t instructions = 0;
  for (const SampledCall& call : sample.calls()) instructions += call.instruction_count;
  if (instructions < kLearnableInstructions && (!state || state->branches != Branches::kTrained)) {
    notes_.emplace_back(
        "The calls are so few that the predictors can learn them from run to run, so production "
        "may mispredict more.");
  }
  for (const std::string& doubt :
       state ? calibration.doubts_about(*state) : std::vector<std::string>())
    notes_.push_back(doubt + '.');
}

std::optional<Conditions> ScenarioChoice::chief_state() const {
  switch (scenario_) {
    case Scenario::kBest: return Conditions();
    case Scenario::kAdverse: return Conditions::adverse();
    case Scenario::kCustom: return custom_.value_or(Conditions());
    case Scenario::kFitted:
      if (fit_->keeps_order) break;
      return fit_->states.at(std::ranges::max_element(fit_->weights) - fit_->weights.begin());
    case Scenario::kRecordedOrder: break;
  }
  return std::nullopt;
}

// A single call cannot represent a mixture of states. So with --call, that call and those that it
// is compared with all get the most heavily weighted state.
std::optional<Conditions> ScenarioChoice::state_of(std::mt19937_64& random) const {
  if (fit_ && !fit_->keeps_order && !options_.call) return fit_->draw(random);
  return chief_state();
}

Experiment ScenarioChoice::experiment() const {
  if (fit_ && !options_.call) return in_fitted_states("", *fit_);
  const auto state = chief_state();
  return state ? in_state("", *state) : Experiment();
}

bool ScenarioChoice::evicts_code() const {
  const auto state = chief_state();
  return state && state->code.share_in(Level::kL1) < 1;
}

std::string ScenarioChoice::state_text() const {
  if (fit_ && !options_.call) return fit_->text();
  const auto state = chief_state();
  return state ? state->text() : "as the calls before it leave the machine";
}

}  // namespace microflow
