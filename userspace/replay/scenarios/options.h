// What the user has asked `replay` to do.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/imported.h"
#include "measure/conditions.h"
#include "model/model.h"
#include "os/counter.h"
#include "stats/gate.h"

namespace microflow {

enum class Scenario : uint8_t {
  kBest,           // each call warmed by its own repetition
  kRecordedOrder,  // each call once, after the one that production made before it
  kFitted,         // in the states that reproduce production's distribution
  kAdverse,        // everything cold
  kCustom,         // as the options say
};

const char* name_of(Scenario scenario);
// "best,recorded-order"
std::vector<Scenario> parse_scenarios(std::string_view text);

struct ReplayOptions {
  std::string input;
  std::string output;    // empty for none
  std::string function;  // empty for all
  std::optional<RowId> call;
  std::vector<Scenario> scenarios;  // empty for the default
  std::string fit_to;               // empty for production's own latencies
  ImportOptions fit_to_format;
  std::optional<Conditions> custom;
  Alignments alignments;
  std::vector<std::string> settings;  // ARG=SPEC
  std::optional<int> cpu;
  std::optional<CounterEvents> counters;  // if unset, the usual events are counted
  int runs = 0;                           // 0 for the default

  std::string binary;    // another build to try; empty for none
  std::string baseline;  // to compare it with; empty for the recorded one
  std::optional<double> min_verified;
  std::vector<std::string> ignored_writes;  // variables and members in which the builds may differ
  std::map<std::string, std::string> new_members;  // the value of each member that it has added
  ComparisonOptions comparison;
  std::optional<Gate> gate;
  // Until then, a gate on the prediction adds runs while it is undecided. It is for each function.
  std::optional<int64_t> gate_time_ns;

  // The state for `custom`, which is as for `best` until it is changed.
  Conditions& conditions() { return custom ? *custom : custom.emplace(); }
};

}  // namespace microflow
