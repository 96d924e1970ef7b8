#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/text.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "view/fleet_output.h"
#include "view/table.h"
#include "view/tail_output.h"
#include "view/text/latency_text.h"
#include "view/text/summary_text.h"

namespace microflow {
namespace {

std::string files_text(const FleetBasis& basis) {
  const size_t unreadable = basis.unreadable_files.size();
  return paragraph(
      fmt::format("From {}.{}", count_of(basis.files, "file"),
                  unreadable == 0 ? "" : fmt::format(" {} more could not be read.", unreadable)),
      0);
}

std::string fleet_cost_text(const FleetTotals& all) {
  return fmt::format(
      "Recorded for {} in all. Probed {} of that time, at a modelled cost of {} to the busiest "
      "thread.",
      format_duration(all.duration_ns), format_percentage(all.share_of_time(all.probed_ns)),
      format_percentage(all.share_of_time(all.overhead_ns)));
}

std::string fleet_omissions_text(const FleetTotals& all) {
  std::string text;
  const CallCounts& counts = all.counts;
  if (const uint64_t count = counts.abandoned + counts.unpaired; count > 0) {
    text += paragraph(fmt::format(
        "Not timed: {} abandoned or unpaired.{}", count_of(count, "call"),
        counts.outlasted == 0
            ? ""
            : fmt::format(" {} of them outlasted the probes, so the tail is understated.",
                          format_count(counts.outlasted))));
  }
  if (all.thinned_runs > 0) {
    text +=
        paragraph(fmt::format("To save room, `watch` has dropped the latencies of {}. --tails "
                              "still has their slow calls.",
                              count_of(all.thinned_runs, "run")));
  }
  return text;
}

std::string fleet_function_text(const FleetFunction& function, const std::string& by,
                                const std::vector<Quantile>& quantiles) {
  const FleetTotals& all = function.all;
  const Distribution latency = all.latency.distribution();
  std::string text =
      paragraph(function.name, 0) +
      paragraph(latency.count() > 0 ? latency_sentence(latency) : "No call was timed.") +
      paragraph(fleet_extent(all));
  if (latency.count() == 0) return text + fleet_omissions_text(all);
  std::deque<Distribution> parts;
  std::vector<LatencyRow> rows = {{"all", &latency, count_of(latency.count(), "call")}};
  for (const auto& [value, totals] : function.groups) {
    rows.push_back({shown_value(value), &parts.emplace_back(totals.latency.distribution()),
                    calls_and_hosts(totals)});
  }
  text += '\n' + percentile_table(rows, quantiles);
  if (const std::string chart = histogram_chart(latency); by.empty() && !chart.empty())
    text += '\n' + chart;
  text += '\n' + paragraph(fmt::format(
                     "These times are measured, less the probe floor, and good to about ±{}. "
                     "Percentiles weight each call by the time it stands for.",
                     format_duration(latency.resolution())));
  if (!by.empty() && function.groups.size() > 1)
    text +=
        paragraph(fmt::format("`diff --by {}` says which differences are more than noise.", by));
  if (by.empty() && all.builds.size() > 1)
    text +=
        paragraph(fmt::format("They are of {} builds; --by build shows each.", all.builds.size()));
  return text + paragraph(fleet_cost_text(all)) + fleet_omissions_text(all);
}

std::string event_time(const FleetEvent& each) { return format_utc(each.unix_ns, "%F %T"); }

std::string fleet_causes_table(const FleetFunctionTails& tails, const std::string& by) {
  constexpr size_t kMostRows = 20;
  std::vector<std::pair<std::pair<std::string, Cause>, CauseTotals>> causes(tails.causes.begin(),
                                                                            tails.causes.end());
  std::ranges::stable_sort(causes, std::greater(),
                           [](const auto& each) { return each.second.total_ns; });
  Table table(by.empty() ? "lr" : "llr");
  const auto add_row = [&](const std::string& group, std::vector<std::string> cells) {
    if (!by.empty()) cells.insert(cells.begin(), group);
    table.add_row(cells);
  };
  add_row(by, {"main cause", "timed calls", "stalls", "their time", "slowest"});
  for (const auto& [key, totals] : std::span(causes).first(std::min(causes.size(), kMostRows))) {
    add_row(shown_value(key.first),
            {name_of(key.second), format_count(totals.calls), format_count(totals.stalls),
             format_duration(totals.total_ns), format_duration(totals.slowest_ns)});
  }
  return table.render() +
         (causes.size() > kMostRows
              ? paragraph(fmt::format("`--json` has all {} rows.", format_count(causes.size())))
              : "");
}

std::string fleet_event_in_full(const FleetEvent& each) {
  const SlowEvent& event = each.event;
  return paragraph(fmt::format("{} UTC on {}: {}, {}", event_time(each), each.host,
                               event_latency_text(event), event_cause_text(event)),
                   2, 6) +
         (event.stack.empty() ? "" : paragraph("in " + event_stack_text(event), 4, 6)) +
         paragraph(event.call ? fmt::format("call {} in {}", *event.call, each.file)
                              : "a stall in " + each.file,
                   4, 6);
}

std::string fleet_function_tails_text(const FleetFunctionTails& tails, const std::string& by) {
  constexpr size_t kEventsListed = 25;
  const FleetTotals& all = tails.all;
  std::string text = paragraph(tails.name, 0);
  if (all.runs == 0) return text + paragraph("It was recorded without --tail.");
  text += paragraph(fleet_extent(all));
  if (tails.slowest.empty()) text += paragraph("No slow call was caught.");
  Table rest("llrlll");
  rest.add_row({"time (UTC)", "host", "latency", "cause", "in"});
  for (size_t index = 0; index < std::min(tails.slowest.size(), kEventsListed); ++index) {
    const FleetEvent& each = tails.slowest[index];
    const SlowEvent& event = each.event;
    if (index < kTailsInFull) {
      text += '\n' + fleet_event_in_full(each);
      continue;
    }
    rest.add_row({event_time(each), each.host, event_latency_text(event), name_of(event.cause),
                  event.stack.empty() ? "" : event.stack.front()});
  }
  if (tails.slowest.size() > kTailsInFull) text += '\n' + rest.render();
  if (!tails.causes.empty()) text += '\n' + fleet_causes_table(tails, by);
  if (!tails.findings.empty()) {
    text += '\n' + paragraph("Of the time that slow calls add, estimated with 95% intervals:") +
            findings_text({.findings = tails.findings}, SIZE_MAX);
  }
  const std::string triggers = join({tails.triggers.begin(), tails.triggers.end()}, " or ");
  std::string timed = fmt::format("Calls were timed in {} of the time",
                                  format_percentage(all.share_of_time(all.admitted_ns)));
  if (tails.triggered > 0 || tails.runs_without_threshold == 0) {
    timed += fmt::format(", and {} of them were slower than {}", format_count(tails.triggered),
                         triggers);
  }
  text += '\n' + paragraph(fmt::format("{}. {}", timed, kStallExplanation));
  if (tails.runs_without_threshold > 0) {
    text +=
        paragraph(fmt::format("In {}, too few calls were timed to know their {}. Each call "
                              "that is listed from there was the slowest until then.",
                              count_of(tails.runs_without_threshold, "run"), triggers));
  }
  if (tails.recorders_calls > 0) {
    text += paragraph(fmt::format("Left out: {} that the recorder made slow.",
                                  count_of(tails.recorders_calls, "call")));
  }
  if (all.thinned_runs > 0) {
    text += paragraph(
        fmt::format("The shares leave out {} of which `watch` has kept only the slow calls.",
                    count_of(all.thinned_runs, "run")));
  }
  return text;
}

}  // namespace

std::string shown_value(const std::string& value) {
  return value.empty() ? "(none)" : abbreviated_id(value);
}

std::string calls_and_hosts(const FleetTotals& totals) {
  const size_t hosts = totals.hosts.size();
  return count_of(totals.latency.count(), "call") +
         (hosts > 1 ? " on " + count_of(hosts, "host") : "");
}

std::string fleet_extent(const FleetTotals& totals) {
  return fmt::format(
      "{} on {}, from {} to {}.", count_of(totals.runs, "run"),
      totals.hosts.size() == 1 ? *totals.hosts.begin() : count_of(totals.hosts.size(), "host"),
      format_utc(totals.first_unix_ns, "%F %T"), format_utc(totals.last_unix_ns));
}

std::string fleet_text(const FleetReport& report, const std::vector<Quantile>& quantiles) {
  std::string text;
  for (const FleetFunction& function : report.functions)
    text += fleet_function_text(function, report.basis.by, quantiles) + '\n';
  return text + files_text(report.basis);
}

std::string fleet_tails_text(const FleetTails& tails) {
  std::string text;
  for (const FleetFunctionTails& function : tails.functions)
    text += fleet_function_tails_text(function, tails.basis.by) + '\n';
  return text + files_text(tails.basis);
}

}  // namespace microflow
