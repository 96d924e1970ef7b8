// One argument of `diff`, whatever kind of file it is.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "import/imported.h"
#include "recording/diff_result.h"
#include "recording/summary.h"

namespace microflow {

struct ReplayFacts {
  int64_t started_unix_ns = 0;
  std::optional<double> ns_per_cycle;
  std::optional<double> shared_core_share;
  // Of the median, what `best` does not take. Nothing if that was not replayed with it.
  std::optional<double> cold_share;
  // By when their recording began, and when they did.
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
  std::vector<const FunctionSummary*> recorded;  // one for each run, in its DiffSource
};

struct DiffSource {
  DiffInput input;
  std::set<std::string> cpus;  // as exactly as the file tells them apart
  std::vector<FunctionSummary> functions;
  std::vector<DiffSeries> series;
};

// A replay gives every scenario, unless the part names one, or `production`.
DiffSource load_recorded_source(const InputName& name, const std::string& function);
DiffSource load_imported_source(const InputName& name, const ImportOptions& options);

}  // namespace microflow
