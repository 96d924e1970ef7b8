#include "fleet/tally.h"

#include <algorithm>

#include "base/text.h"
#include "recording/file_facts.h"
#include "recording/summary.h"

namespace microflow {
namespace {

void pool_histogram(PooledLatency& latency, const CpuHistogram& histogram) {
  latency.add(histogram.raw, histogram.floor.ns, uncertainty_ns_of(histogram), histogram.weight);
}

// By run and by name.
std::map<std::pair<RowId, std::string>, FleetTotals> tally_file(Recording& recording,
                                                                const std::string& name) {
  const ReadLock lock(recording.database());
  std::map<std::pair<RowId, std::string>, FleetTotals> totals;
  for (const Function& function : recording.functions()) {
    if (!is_called(function, name)) continue;
    const Run run = recording.run(function.run);
    if (run.kind != "record") continue;
    FleetTotals& total = totals[{run.id, function.common_name()}];
    if (total.runs == 0) total = describe_run(recording, run, recording.times(run.id));
    if (run.is_thinned) continue;
    total.probings.insert(probing_of(recording, function));
    total.counts += recording.counts(function.id);
    recording.for_each_histogram(
        function.id, "", [&](const CpuHistogram& each) { pool_histogram(total.latency, each); });
  }
  return totals;
}

}  // namespace

FleetTotals describe_run(Recording& recording, const Run& run, const RunTimes& times) {
  return {.runs = 1,
          .thinned_runs = run.is_thinned ? 1U : 0U,
          .hosts = {run.host_name()},
          .builds = {label_value(recording, run, "build_id")},
          .cpus = {run.host.cpu_model},
          .first_unix_ns = run.started_unix_ns + times.first_ns,
          .last_unix_ns = run.started_unix_ns + times.last_ns,
          .duration_ns = times.duration_ns,
          .probed_ns = times.probed_ns,
          .admitted_ns = times.admitted_ns,
          .overhead_ns = times.overhead_ns};
}

Tally tally(Collection& collection, const TallyOptions& options) {
  Tally result;
  bool has_label = options.by.empty();
  collection.for_each([&](Recording& recording) {
    for (const auto& [key, totals] : tally_file(recording, options.function)) {
      const Run run = recording.run(key.first);
      const std::string value = label_value(recording, run, options.by);
      has_label |= !value.empty();
      result[key.second][value][options.keeps_hosts_apart ? run.host_name() : ""].add(totals);
    }
  });
  if (result.empty()) fail_without_function(collection, options.function);
  if (!has_label) fail_without_label(collection, options.by);
  return result;
}

FleetTotals sum_of_hosts(const TotalsByHost& hosts) {
  FleetTotals sum;
  for (const auto& [host, totals] : hosts) sum.add(totals);
  return sum;
}

std::vector<PooledLatency> tally_stretches(Collection& collection, const std::string& function,
                                           const std::string& by, const std::string& value,
                                           const FleetTotals& totals, size_t count) {
  std::vector<PooledLatency> stretches(count);
  const auto first_ns = static_cast<double>(totals.first_unix_ns);
  const double length_ns = (static_cast<double>(totals.last_unix_ns) - first_ns + 1) / count;
  collection.for_each([&](Recording& recording) {
    for (const Function& each : recording.functions()) {
      const Run run = recording.run(each.run);
      if (each.common_name() != function || !totals.hosts.contains(run.host_name()) ||
          label_value(recording, run, by) != value)
        continue;
      recording.for_each_histogram(each.id, "", [&](const CpuHistogram& histogram) {
        const double place = (run.started_unix_ns + histogram.middle_ns - first_ns) / length_ns;
        pool_histogram(stretches[std::clamp<double>(place, 0, count - 1)], histogram);
      });
    }
  });
  return stretches;
}

void fail_without_function(Collection& collection, const std::string& name) {
  if (name.empty()) fail("the recordings have no function that was timed in production");
  std::set<std::string> names;
  collection.for_each([&](Recording& recording) {
    for (const Function& function : recording.functions()) names.insert(function.common_name());
  });
  fail("the recordings have no function '{}'; they have {}", name,
       join({names.begin(), names.end()}, ", "));
}

}  // namespace microflow
