#include "replay/fit_trials.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "replay/counting.h"

namespace microflow {
namespace {

// Each state of a fit is timed this often, going round the training calls.
constexpr size_t kTrainingTimings = 300;

}  // namespace

Experiment in_fitted_states(std::string name, const Fit& fit) {
  return {std::move(name),
          [&fit](std::mt19937_64& random) -> const Conditions& { return fit.draw(random); }};
}

// Another model of CPU counts other things, and --fit-to's calls were not these.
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

Fit FitTrials::fit_to(const Distribution& target, const EventCounts& counts,
                      const std::function<void(double)>& done) {
  CounterEvents events;
  for (const auto& [event, count] : counts)
    std::ranges::copy(parse_counter_events(event), std::back_inserter(events));
  return fit_conditions(
      target, counts,
      {[&](const Fit& fit) { return measure(fit); }, [&](const Fit& fit) { return rehearse(fit); },
       [&](const Fit& fit) { return count(fit, events); }, done});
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
  while (calls.size() < std::min(kTrainingTimings, 8 * training_.size()))
    calls.push_back(training_[next_++ % training_.size()]);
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
