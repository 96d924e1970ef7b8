#include "replay/fit/fit_trials.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "replay/fit/profile_matcher.h"
#include "replay/scenarios/counting.h"

namespace microflow {
namespace {

// Each state of a fit is timed this often, going round the training calls.
constexpr size_t kTrainingTimings = 300;

}  // namespace

Experiment in_fitted_states(std::string name, const Fit& fit) {
  if (fit.keeps_order) return {std::move(name)};
  return {std::move(name),
          [&fit](std::mt19937_64& random) -> const Conditions& { return fit.draw(random); }};
}

// Counts from another CPU model mean other things, and a target of its own describes other calls
// than those that were counted.
EventCounts comparable_counts(const FunctionSummary& production, bool has_own_target) {
  const bool is_comparable =
      !has_own_target && production.run.host.cpu_signature == this_host().cpu_signature;
  return is_comparable ? production.counts_per_call() : EventCounts();
}

FitTrials::FitTrials(SpaceReplay& space, std::vector<Subject*> training, Recipes recipes,
                     TickRate& tick_rate)
    : space_(space), training_(std::move(training)), recipes_(recipes), tick_rate_(tick_rate) {
  space_.begin_run({}, recipes_);
}

Fit FitTrials::fit_to(const FitAim& aim, const EventCounts& counts, const Profile& profile,
                      const std::function<void(double)>& done) {
  CounterEvents events;
  for (const auto& [event, count] : counts)
    std::ranges::copy(parse_counter_events(event), std::back_inserter(events));
  Trials trials{[&](const Fit& fit) { return measure(fit); },
                [&](const Fit& fit) { return rehearse(fit); },
                [&](const Fit& fit) { return count(fit, events); }, done};
  ProfileMatcher matcher(profile, space_);
  if (matcher.is_usable()) {
    matcher.mark_stalls();
    trials.sample = [&](const Fit& fit) {
      space_.begin_run({}, recipes_);
      return matcher.match(in_fitted_states("", fit));
    };
  }
  return fit_conditions(aim, counts, trials);
}

void FitTrials::add_training_times(const std::vector<Measurement>& measurements,
                                   Distribution& latency) {
  const std::set<const Subject*> training(training_.begin(), training_.end());
  const Clock clock(tick_rate_, space_.session().timer_ticks(), space_.session().chain_ticks());
  for (const Measurement& each : measurements) {
    if (training.contains(each.subject))
      latency.add(clock.ns(each.ticks), each.subject->call.weight);
  }
  if (latency.count() == 0) fail("every call gave another result when it was timed");
}

// Each state gets other calls, which the predictors have not just seen.
Distribution FitTrials::measure(const Fit& fit) {
  std::vector<Subject*> calls;
  if (fit.states.front().only_flushes) {
    // Such a state rests on what the rest of a whole pass has left.
    calls = space_.subjects();
    ++next_;
  } else {
    while (calls.size() < std::min(kTrainingTimings, 8 * training_.size()))
      calls.push_back(training_[next_++ % training_.size()]);
  }
  Distribution latency;
  add_training_times(space_.measure(in_fitted_states("", fit), calls, next_), latency);
  return latency;
}

// The held-out calls run too, since each call leaves state for the next. Their times are not used.
Distribution FitTrials::rehearse(const Fit& fit) {
  constexpr int kMostRuns = 3;
  Distribution latency;
  for (int run = 0; run < kMostRuns && latency.count() < kTrainingTimings; ++run) {
    space_.begin_run({}, recipes_);
    add_training_times(space_.measure(in_fitted_states("", fit), space_.subjects(), ++next_),
                       latency);
  }
  return latency;
}

EventCounts FitTrials::count(const Fit& fit, const CounterEvents& events) {
  try {
    space_.begin_run({}, recipes_, events);
  } catch (const Error&) {
    return {};
  }
  return count_per_call(space_, in_fitted_states("", fit), training_, next_)
      .value_or(EventCounts());
}

}  // namespace microflow
