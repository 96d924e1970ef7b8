#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "import/imported.h"
#include "recording/replay_result.h"
#include "replay/conditions.h"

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
  std::optional<CounterEvents> counters;  // nothing for the usual ones
  int runs = 0;                           // for the default

  std::string binary;    // another build to try; empty for none
  std::string baseline;  // to compare it with; empty for the recorded one
  std::optional<double> min_verified;
  ComparisonOptions comparison;
  std::optional<Gate> gate;

  // The state for `custom`, which is as for `best` until it is changed.
  Conditions& conditions() { return custom ? *custom : custom.emplace(); }
};

// Those that `options` ask for and that have memory to run calls on. Fails if there are none.
std::vector<FunctionSummary> choose_functions(Recording& recording, const ReplayOptions& options);
// Those of --fit-to, if it was given.
std::optional<Distribution> imported_fit_target(const ReplayOptions& options, Progress& progress);
void warn_about_cpu(const Host& recorded, const Host& here, Progress& progress);

ReplayResult replay(ReplayOptions options, Progress& progress);

}  // namespace microflow
