#include "diff/source.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "recording/file_facts.h"
#include "recording/narrowing.h"
#include "recording/run_details.h"
#include "recording/summary.h"

namespace microflow {
namespace {

constexpr std::string_view kProduction = "production";
// Half the relative width of the widest histogram bucket.
constexpr double kBucketUncertainty = 0.004;
// Used when a replay does not record its timer's uncertainty. It is that of a counter with 10 ns
// steps, the coarsest known.
constexpr double kAssumedTimerUncertaintyNs = 7.5;
constexpr size_t kMostListed = 3;

// The same function in each run that recorded it.
using Namesakes = std::vector<const FunctionSummary*>;

std::vector<Namesakes> group_namesakes(const std::vector<FunctionSummary>& functions) {
  std::vector<Namesakes> groups;
  std::map<std::pair<RowId, std::string>, int> seen_in_run;
  std::map<std::pair<std::string, int>, size_t> places;
  for (const FunctionSummary& each : functions) {
    // Two static functions of one name, in one run, stay apart.
    const int ordinal = seen_in_run[{each.run.id, each.function.name}]++;
    const auto [place, is_new] = places.try_emplace({each.function.name, ordinal}, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(&each);
  }
  return groups;
}

DiffSeries production_series(Recording& recording, const Namesakes& namesakes) {
  DiffSeries series{.function = namesakes.front()->function.name, .recorded = namesakes};
  std::vector<Batch> batches;
  CallCounts counts;
  double uncertainty_ns = 0;
  const bool has_runs = std::ranges::count_if(namesakes, [](const FunctionSummary* each) {
                          return each->latency.count() > 0;
                        }) > 1;
  for (const FunctionSummary* summary : namesakes) {
    batches.emplace_back();
    for_each_interval(recording, *summary, [&](const IntervalLatency& interval) {
      (has_runs ? batches.back() : batches.emplace_back()).add(interval.latency);
    });
    counts += summary->counts;
    uncertainty_ns = std::max(uncertainty_ns, summary->latency.resolution());
    if (!summary->run.finished) series.warnings.emplace_back("its recorder had not finished");
  }
  series.latencies = has_runs ? Latencies::of_runs(std::move(batches), false)
                              : Latencies::of_intervals(std::move(batches));
  series.latencies.set_uncertainty(uncertainty_ns, kBucketUncertainty);
  series.outlasted = counts.outlasted;
  if (const uint64_t untimed =
          counts.unpaired - std::min(counts.unpaired, counts.outlasted) + counts.abandoned;
      untimed > 0)
    series.omissions.push_back(
        {untimed, count_of(untimed, "call") + " abandoned or unpaired, and so not timed"});
  if (counts.outlasted > 0)
    series.warnings.push_back(count_of(counts.outlasted, "call") +
                              " outlasted the probes, so the tail is understated");
  if (counts.lost > 0)
    series.warnings.push_back(count_of(counts.lost, "sample") +
                              " lost, which the latencies do not depend on");
  return series;
}

struct ScenarioTimings {
  std::map<std::pair<RowId, int>, Batch> runs;  // by function and repetition
  std::set<RowId> replays;
  std::set<std::pair<int64_t, int64_t>> calls;
  uint64_t excluded = 0;
};

using Scenarios = std::vector<std::pair<std::string, ScenarioTimings>>;

// Adds the timings of the latest replay only. Replaying a replay's file keeps the earlier timings
// in it too.
void add_latest_timings(Recording& recording, const FunctionSummary& summary,
                        const std::string& wanted, Scenarios& scenarios) {
  const RowId function = summary.function.id;
  RowId latest = 0;
  for_each_execution(recording, function, [&](RowId run, const Execution& execution) {
    if (wanted.empty() || execution.scenario == wanted) latest = std::max(latest, run);
  });
  std::map<RowId, const Call*> calls;
  for (const Call& call : summary.calls) calls[call.id] = &call;
  for_each_execution(recording, function, [&](RowId run, const Execution& execution) {
    if (run != latest || (!wanted.empty() && execution.scenario != wanted)) return;
    auto scenario = std::ranges::find(scenarios, execution.scenario, &Scenarios::value_type::first);
    ScenarioTimings& timings =
        scenario != scenarios.end()
            ? scenario->second
            : scenarios.emplace_back(execution.scenario, ScenarioTimings()).second;
    timings.replays.insert(run);
    const auto call = calls.find(execution.call);
    if (!execution.latency_ns || call == calls.end()) {
      ++timings.excluded;
      return;
    }
    timings.runs[{function, execution.repetition}].add(*execution.latency_ns, call->second->weight);
    timings.calls.emplace(summary.run.started_unix_ns, call->second->start_ns);
  });
}

std::optional<double> cold_share_of(Recording& recording, const DiffSeries& series, RowId replay) {
  Distribution hot;
  for (const FunctionSummary* summary : series.recorded) {
    for_each_execution(recording, summary->function.id, [&](RowId run, const Execution& execution) {
      if (run == replay && execution.scenario == "best" && execution.latency_ns)
        hot.add(*execution.latency_ns);
    });
  }
  if (hot.count() == 0 || series.latencies.count() == 0) return std::nullopt;
  const double median_ns = series.latencies.unchecked_quantile(0.5);
  if (series.scenario == "best" || median_ns == 0) return 0;
  return std::clamp(1 - hot.unchecked_quantile(0.5) / median_ns, 0.0, 1.0);
}

DiffSeries replayed_series(Recording& recording, const Namesakes& namesakes,
                           const std::string& scenario, ScenarioTimings timings) {
  std::vector<Batch> runs;
  runs.reserve(timings.runs.size());
  for (auto& [key, batch] : timings.runs) runs.push_back(std::move(batch));
  // With a single call there is no sample of inputs, so each timing counts as a separate value.
  DiffSeries series{namesakes.front()->function.name, scenario,
                    Latencies::of_runs(std::move(runs), timings.calls.size() > 1)};
  series.recorded = namesakes;
  const Run replay = recording.run(*timings.replays.rbegin());
  const ReplayClock& clock = replay.clock;
  series.latencies.set_uncertainty(clock.uncertainty_ns.value_or(kAssumedTimerUncertaintyNs));
  if (timings.excluded > 0) {
    // Omissions are compared with the number of timings, and each call would have had one per run.
    series.omissions.push_back(
        {timings.excluded * series.latencies.processes(),
         count_of(timings.excluded, "call") + " that could not be replayed"});
  }
  series.replay = {replay.started_unix_ns, clock.ns_per_cycle, clock.shared_core_share,
                   cold_share_of(recording, series, replay.id), std::move(timings.calls)};
  return series;
}

void describe_source(Recording& recording, const std::vector<Run>& runs, DiffSource& source) {
  std::set<std::string> hosts;
  std::set<std::string> models;
  std::set<std::string> labels;
  int64_t started_unix_ns = 0;
  for (const Run& run : runs) {
    hosts.insert(run.host.name);
    models.insert(run.host.cpu_model);
    source.cpus.insert(fmt::format("{} ({})", run.host.cpu_model, run.host.cpu_signature));
    started_unix_ns = std::max(started_unix_ns, run.started_unix_ns);
  }
  std::set<std::string> builds;
  for (const FunctionSummary& summary : source.functions) {
    const std::string id = abbreviated_id(build_id_of(recording, summary.function.object));
    builds.insert(std::string(base_name(summary.object_path)) + (id.empty() ? "" : " " + id));
    for (const auto& [key, value] : summary.run.shown_labels())
      labels.insert(fmt::format("{}={}", key, value));
  }
  source.input.date = utc_date(started_unix_ns);
  source.input.host = listed(hosts);
  source.input.cpu = listed(models);
  source.input.build = listed(builds);
  if (!labels.empty()) source.input.notes.push_back(fmt::format("Labelled {}.", listed(labels)));
}

[[noreturn]] void fail_without_scenario(Recording& recording, const InputName& name,
                                        const DiffSource& source) {
  std::set<std::string> names = {std::string(kProduction)};
  for (const FunctionSummary& summary : source.functions) {
    for_each_execution(recording, summary.function.id, [&](RowId, const Execution& execution) {
      names.insert(execution.scenario);
    });
  }
  fail("{} has no scenario '{}'; it has {}{}", name.path, name.part,
       join({names.begin(), names.end()}, ", "),
       names.size() == 1 ? ", and `replay -o FILE` saves others" : "");
}

}  // namespace

std::string listed(const std::set<std::string>& names) {
  std::vector<std::string> shown(names.begin(), names.end());
  std::erase(shown, "");
  if (shown.size() <= kMostListed) return join(shown, ", ");
  return fmt::format("{} and {} more", shown.front(), shown.size() - 1);
}

DiffSource load_recorded_source(const InputName& name, const std::string& function,
                                const TimeRange& range) {
  Recording recording(name.path);
  if (!range.is_all_time() && !narrow(recording, range))
    fail("{} has nothing from that time", name.path);
  DiffSource source{.input = {.kind = "replay"}, .functions = summarize(recording, function)};
  const std::vector<Namesakes> groups = group_namesakes(source.functions);
  std::map<RowId, Run> runs;
  for (const Namesakes& namesakes : name.part == kProduction ? std::vector<Namesakes>() : groups) {
    Scenarios scenarios;
    for (const FunctionSummary* summary : namesakes)
      add_latest_timings(recording, *summary, name.part, scenarios);
    for (auto& [scenario, timings] : scenarios) {
      for (const RowId run : timings.replays) runs[run] = recording.run(run);
      source.series.push_back(replayed_series(recording, namesakes, scenario, std::move(timings)));
    }
  }
  if (source.series.empty()) {
    if (!name.part.empty() && name.part != kProduction)
      fail_without_scenario(recording, name, source);
    source.input.kind = "recording";
    for (const Namesakes& namesakes : groups)
      source.series.push_back(production_series(recording, namesakes));
    for (const FunctionSummary& summary : source.functions) runs[summary.run.id] = summary.run;
  }
  std::vector<Run> timed_in;
  timed_in.reserve(runs.size());
  for (const auto& [id, run] : runs) timed_in.push_back(run);
  describe_source(recording, timed_in, source);
  return source;
}

DiffSource load_imported_source(const InputName& name, const ImportOptions& options) {
  Imported imported = import_file(name, options);
  DiffSource source{{"", imported.format, imported.date, imported.host, imported.cpu,
                     imported.build, imported.notes}};
  for (ImportedSeries& series : imported.series)
    source.series.push_back({series.name, "", std::move(series.latencies), series.omissions});
  return source;
}

}  // namespace microflow
