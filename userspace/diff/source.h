// Loads one argument of `diff`, which may be a recording, a replay or another tool's file.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/wall_time.h"
#include "import/imported.h"
#include "model/results/diff_result.h"
#include "model/summary.h"

namespace microflow {

struct ReplayFacts {
  int64_t started_unix_ns = 0;
  std::optional<double> ns_per_cycle;
  std::optional<double> shared_core_share;
  // The share of the median that the `best` scenario saves. Unset if this replay did not run
  // `best`.
  std::optional<double> cold_share;
  // The calls that were timed, each identified by its recording's start time and its own.
  std::set<std::pair<int64_t, int64_t>> calls;
};

struct DiffSeries {
  std::string function;
  std::string scenario;  // empty unless it was replayed
  Latencies latencies;
  std::vector<Omission> omissions;
  uint64_t outlasted = 0;  // slow calls that are not among the latencies
  std::vector<std::string> warnings;
  std::optional<ReplayFacts> replay;
  // One for each run; they point into DiffSource::functions.
  std::vector<const FunctionSummary*> recorded;
};

struct DiffSource {
  DiffInput input;
  std::set<std::string> cpus;  // CPU models, in as much detail as the file gives
  std::vector<FunctionSummary> functions;
  std::vector<DiffSeries> series;
};

// A replay gives a series for every scenario, unless FILE:PART names a scenario or `production`.
DiffSource load_recorded_source(const InputName& name, const std::string& function,
                                const TimeRange& range);
DiffSource load_imported_source(const InputName& name, const ImportOptions& options);

// A few names in full, or the first and how many more there are.
std::string listed(const std::set<std::string>& names);

}  // namespace microflow
