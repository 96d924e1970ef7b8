#include "fleet/fleet_report.h"

#include <algorithm>

#include "fleet/findings_pool.h"
#include "fleet/tally.h"
#include "paths/findings/slow_events.h"
#include "recording/summary.h"

namespace microflow {
namespace {

void rank_groups(FleetFunction& function, const std::vector<Quantile>& quantiles) {
  double fraction = 0.5;
  std::vector<double> counts;
  counts.reserve(function.groups.size());
  for (const auto& [value, totals] : function.groups)
    counts.push_back(totals.latency.distribution().effective_count());
  for (const Quantile& quantile : quantiles) {
    // The far tail is too noisy to rank by.
    if (quantile.fraction <= 0.99 &&
        median(counts) >= static_cast<double>(samples_needed(quantile.fraction)))
      fraction = quantile.fraction;
  }
  std::map<std::string, double> ranks;
  for (const auto& [value, totals] : function.groups)
    ranks[value] = totals.latency.distribution().quantile(fraction).value_or(0);
  std::ranges::stable_sort(function.groups, std::greater(),
                           [&](const auto& group) { return ranks[group.first]; });
}

void keep_slowest(std::vector<FleetEvent>& events) {
  std::ranges::stable_sort(events, std::greater(),
                           [](const FleetEvent& each) { return each.event.latency_ns; });
  events.resize(std::min(events.size(), FleetFunctionTails::kMostEvents));
}

void add_slow_events(const FunctionSummary& summary, const std::string& group,
                     const std::string& file, FleetFunctionTails& tails) {
  for (SlowEvent& event : slow_events(summary)) {
    if (event.is_recorders_fault) {
      ++tails.recorders_calls;
      continue;
    }
    CauseTotals& totals = tails.causes[{group, event.cause}];
    ++(event.call ? totals.calls : totals.stalls);
    totals.total_ns += std::min(event.latency_ns, INT64_MAX - totals.total_ns);
    totals.slowest_ns = std::max(totals.slowest_ns, event.latency_ns);
    const int64_t unix_ns = summary.run.started_unix_ns + event.start_ns;
    tails.slowest.push_back({std::move(event), unix_ns, summary.run.host_name(), group, file});
  }
  if (tails.slowest.size() > 2 * FleetFunctionTails::kMostEvents) keep_slowest(tails.slowest);
}

}  // namespace

FleetReport report_fleet(Collection& collection, const std::string& function, const std::string& by,
                         const std::vector<Quantile>& quantiles) {
  FleetReport report;
  for (auto& [name, values] : tally(collection, {function, by})) {
    FleetFunction& result = report.functions.emplace_back(FleetFunction{name});
    for (auto& [value, hosts] : values) {
      result.all.add(hosts[""]);
      if (!by.empty()) result.groups.emplace_back(value, std::move(hosts[""]));
    }
    if (is_build_label(by)) {
      std::ranges::sort(result.groups, {},
                        [](const auto& each) { return each.second.first_unix_ns; });
    } else if (!by.empty()) {
      rank_groups(result, quantiles);
    }
  }
  report.basis = {by, collection.files_read(), collection.unreadable_files()};
  return report;
}

FleetTails report_fleet_tails(Collection& collection, const std::string& function,
                              const std::string& by) {
  std::map<std::string, FleetFunctionTails> functions;
  std::map<std::string, FindingsPool> findings;
  bool has_label = by.empty();
  collection.for_each([&](Recording& recording) {
    summarize_each_run(recording, function, [&](std::vector<FunctionSummary>& summaries) {
      const Run& run = summaries.front().run;
      const std::string group = label_value(recording, run, by);
      has_label |= !group.empty();
      std::set<std::string> counted;
      for (const FunctionSummary& summary : summaries) {
        const std::string& name = summary.function.common_name();
        FleetFunctionTails& tails = functions[name];
        if (!summary.watch) continue;
        if (counted.insert(name).second) tails.all.add(describe_run(recording, run, summary.times));
        tails.triggers.insert(summary.watch->trigger);
        tails.triggered += summary.watch->triggered;
        tails.runs_without_threshold += summary.watch->threshold_ns ? 0 : 1;
        add_slow_events(summary, group, recording.path(), tails);
        findings[name].add(summary);
      }
    });
  });
  FleetTails result{{by, collection.files_read(), collection.unreadable_files()}};
  if (functions.empty()) fail_without_function(collection, function);
  if (!has_label) fail_without_label(collection, by);
  for (auto& [name, tails] : functions) {
    tails.name = name;
    tails.findings = findings[name].findings();
    keep_slowest(tails.slowest);
    result.functions.push_back(std::move(tails));
  }
  return result;
}

}  // namespace microflow
