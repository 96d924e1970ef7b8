// Counts perf events for each call. Counting has passes of its own, because reading a counter is a
// system call, which would disturb a timing. The counts of an empty call in the same state are
// subtracted.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "measure/top_down.h"
#include "replay/scenarios/space_replay.h"

namespace microflow {

// The weighted mean over calls, from a run that has counters. Nothing if they were not running.
std::optional<EventCounts> count_per_call(SpaceReplay& space, Experiment experiment,
                                          const std::vector<Subject*>& subjects, uint64_t seed);

class Counting {
 public:
  static constexpr const char* kTopDown = "top-down";

  // Without `events`, the usual ones and top-down.
  Counting(const std::optional<CounterEvents>& events, int cpu);

  // For each experiment.
  std::vector<CounterResult> count(SpaceReplay& space, const std::vector<Experiment>& experiments,
                                   Recipes recipes);

  const std::vector<std::string>& names() const { return names_; }
  // Why, for each event that has no count, and for kTopDown.
  const std::map<std::string, std::string>& unavailable() const { return unavailable_; }

 private:
  void add_to_groups(const CounterEvent& event);

  std::vector<std::string> names_;
  std::vector<CounterEvents> groups_;
  std::optional<TopDownMethod> top_down_;
  std::map<std::string, std::string> unavailable_;
};

}  // namespace microflow
