#include "replay/scenarios/counting.h"

#include <algorithm>

#include "base/error.h"
#include "os/host.h"

namespace microflow {
namespace {

constexpr const char* kUsualEvents =
    "cycles,instructions,branches,branch-misses,L1-dcache-load-misses,cache-misses,"
    "dTLB-load-misses";
// The kernel accepts a group that needs every counter, and then never runs it if the NMI watchdog
// has one.
constexpr size_t kEventsAtOnce = 4;
constexpr size_t kEmptyCalls = 100;
constexpr const char* kCountersTaken = "other users left the CPU too few counters";

std::optional<EventCounts> mean_counts(const std::vector<Measurement>& measurements,
                                       const CounterEvents& events) {
  std::vector<double> sums(events.size());
  double weight = 0;
  size_t timed = 0;
  size_t counted = 0;
  for (const Measurement& each : measurements) {
    timed += each.refusal.empty() ? 1 : 0;
    if (each.counts.empty()) continue;
    ++counted;
    weight += each.subject->call.weight;
    for (size_t index = 0; index < sums.size(); ++index)
      sums[index] += each.subject->call.weight * each.counts[index] / each.calls;
  }
  // If many calls have no counts, give up: the rest would be biased towards short calls.
  if (counted == 0 || 10 * counted < 9 * timed) return std::nullopt;
  EventCounts means;
  for (size_t index = 0; index < sums.size(); ++index)
    means[events[index].name] = sums[index] / weight;
  return means;
}

std::optional<std::string> why_not_together(const CounterEvents& events) {
  try {
    const CounterGroup trial(events);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

std::optional<EventCounts> count_per_call(SpaceReplay& space, Experiment experiment,
                                          const std::vector<Subject*>& subjects, uint64_t seed) {
  const CounterEvents& events = space.counters()->events();
  experiment.purpose = Purpose::kCount;
  auto counts = mean_counts(space.measure(experiment, subjects, seed), events);
  experiment.purpose = Purpose::kCountEmpty;
  const std::vector<Subject*> few(
      subjects.begin(), subjects.begin() + std::min<ptrdiff_t>(std::ssize(subjects), kEmptyCalls));
  const auto empty = mean_counts(space.measure(experiment, few, seed), events);
  if (!counts || !empty) return std::nullopt;
  for (auto& [name, count] : *counts) count = std::max(0.0, count - empty->at(name));
  return counts;
}

Counting::Counting(const std::optional<CounterEvents>& events, int cpu) {
  for (const CounterEvent& event : events ? *events : parse_counter_events(kUsualEvents)) {
    names_.push_back(event.name);
    add_to_groups(event);
  }
  if (events) return;
  top_down_ = find_top_down(pmu_of(cpu), this_host().cpu_signature);
  auto obstacle = why_no_pmu();
  if (!obstacle)
    obstacle = top_down_ ? why_not_together(top_down_->events) : "this CPU lacks its events";
  if (!obstacle) return;
  unavailable_[kTopDown] = *obstacle;
  top_down_.reset();
}

void Counting::add_to_groups(const CounterEvent& event) {
  if (const auto obstacle = why_not_together({event})) {
    unavailable_[event.name] = *obstacle;
    return;
  }
  if (!groups_.empty() && groups_.back().size() < kEventsAtOnce) {
    groups_.back().push_back(event);
    if (!why_not_together(groups_.back())) return;
    groups_.back().pop_back();
  }
  groups_.push_back({event});
}

std::vector<CounterResult> Counting::count(SpaceReplay& space,
                                           const std::vector<Experiment>& experiments,
                                           Recipes recipes) {
  std::vector<CounterResult> results(experiments.size());
  const auto count_all = [&](const CounterEvents& events) {
    space.begin_run(experiments, recipes, events);
    std::vector<std::optional<EventCounts>> all;
    all.reserve(experiments.size());
    for (const Experiment& experiment : experiments)
      all.push_back(count_per_call(space, experiment, space.subjects(), 0));
    return all;
  };
  for (const CounterEvents& events : groups_) {
    const auto all = count_all(events);
    for (size_t event = 0; event < events.size(); ++event) {
      const std::string& name = events[event].name;
      const bool was_running =
          std::ranges::any_of(all, [](const auto& each) { return each.has_value(); });
      if (!was_running || space.counters()->is_stuck(event)) {
        unavailable_[name] = was_running ? kCounterStuck : kCountersTaken;
        continue;
      }
      for (size_t index = 0; index < all.size(); ++index) {
        if (all[index]) results[index].counts[name] = all[index]->at(name);
      }
    }
  }
  if (top_down_) {
    const auto all = count_all(top_down_->events);
    for (size_t index = 0; index < all.size(); ++index) {
      if (all[index]) results[index].top_down = top_down_->evaluate(*all[index]);
      if (!results[index].top_down)
        unavailable_[kTopDown] =
            all[index] ? "its counts do not add up, as for very short calls" : kCountersTaken;
    }
  }
  space.rest();
  return results;
}

}  // namespace microflow
