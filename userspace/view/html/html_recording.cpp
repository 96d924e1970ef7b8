#include "view/html/html_recording.h"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <cmath>
#include <memory>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "recording/run_details.h"
#include "stats/latencies.h"
#include "view/html/html_page.h"
#include "view/text/summary_text.h"

namespace microflow {
namespace {

// Half the width of a histogram bucket is at most this fraction of the latency.
constexpr double kHalfABucket = 0.004;
std::string timed_calls_fact(const FunctionSummary& summary) {
  const CallCounts& counts = summary.counts;
  std::vector<std::string> parts = {format_count(counts.completed) + " timed"};
  for (const auto& [count, what] : {std::pair(counts.abandoned, "abandoned"),
                                    {counts.unpaired, "unpaired"},
                                    {summary.in_flight(), "still running at the end"}}) {
    if (count > 0) parts.push_back(fmt::format("{} {}", format_count(count), what));
  }
  return join(parts, ", ");
}

}  // namespace

Html recording_heading(const FunctionSummary& summary) {
  const Run& run = summary.run;
  std::vector<std::string> parts = {
      std::string(base_name(summary.object_path)) + " on " + run.host.name, run.host.cpu_model,
      fmt::format("{:%Y-%m-%d %H:%M} UTC", fmt::gmtime(run.started_unix_ns / kSecond))};
  if (is_explored(summary))
    return styled("p", "muted", join(parts, " · ")) + warning_box(explored_note(summary));
  parts.push_back(format_duration(summary.times.duration_ns));
  for (const auto& [key, value] : run.shown_labels())
    parts.push_back(fmt::format("{}={}", key, value));
  Html heading = styled("p", "muted", join(parts, " · "));
  if (!run.finished)
    heading += warning_box("The recorder had not finished: this is what it saved so far.");
  if (summary.counts.outlasted > 0) {
    heading += warning_box(fmt::format("The tail is understated: {} outlasted the probes.",
                                       count_of(summary.counts.outlasted, "call")));
  }
  const Distribution& latency = summary.latency;
  if (latency.count() == 0) {
    heading += warning_box(summary.counts.entries > 0 ? "No call returned while it was probed."
                                                      : "It was never called while it was probed.");
  } else if (latency.unchecked_quantile(0.5) < latency.resolution()) {
    heading += warning_box(fmt::format(
        "The typical call is too short for probes, which cannot tell less than {} from zero. Only "
        "a replay can time it.",
        format_duration(latency.resolution())));
  }
  return heading;
}

Html recording_facts(const FunctionSummary& summary) {
  std::vector<std::pair<Html, Html>> facts = {{"Program", summary.run.command},
                                              {"Object", summary.object_path},
                                              {"Calls", timed_calls_fact(summary)}};
  if (summary.floor_ns) {
    std::string text = fmt::format("measured, less a probe floor of {}; good to about ±{}",
                                   format_duration(*summary.floor_ns),
                                   format_duration(summary.latency.resolution()));
    if (summary.nested_cost_ns >= 1)
      text += "; also less a modelled " + format_duration(summary.nested_cost_ns) +
              " for nested probes";
    if (summary.calls_with_borrowed_floor > 0) {
      text += fmt::format("; for {} of the calls the floor is from another CPU or time",
                          share(summary.calls_with_borrowed_floor, summary.latency.count()));
    }
    facts.emplace_back("Latency", text);
  }
  facts.emplace_back(
      "Probes", fmt::format("in for {} of the time, at a modelled cost of {} to the busiest thread",
                            format_percentage(summary.probed_fraction()),
                            format_percentage(summary.overhead_fraction())));
  if (summary.captured.total() > 0) {
    facts.emplace_back("Captured",
                       summary.run.capture == CaptureMode::kArgs
                           ? "the arguments of " + count_of(summary.captured.total(), "call")
                           : statuses_fact(summary.captured));
  }
  for (const std::string& note : summary.function.notes) facts.emplace_back("Note", note);
  return card("How it was recorded", fact_list(facts));
}

Html statuses_fact(const StatusTally& tally) {
  Html fact = fmt::format("{} of {} verified", format_count(tally.count(Status::kVerified)),
                          count_of(tally.total(), "call"));
  for (const auto& [status, count] : tally.counts()) {
    if (status == Status::kVerified) continue;
    fact += element("small", fmt::format("{} {}: {}", format_count(count), name_of(status),
                                         tally.reasons(status)));
  }
  return fact;
}

QuantileRow production_row(Recording& recording, const FunctionSummary& summary) {
  std::vector<Batch> intervals;
  for_each_interval(recording, summary, [&](const IntervalLatency& interval) {
    intervals.emplace_back().add(interval.latency);
  });
  const auto blocks = std::make_shared<Latencies>(Latencies::of_intervals(std::move(intervals)));
  blocks->set_uncertainty(summary.latency.resolution(), kHalfABucket);
  return {"production", count_of(summary.latency.count(), "call") + " timed", &summary.latency,
          [blocks](double fraction) { return quantile_bounds(*blocks, fraction); }};
}

std::string production_bands(const FunctionSummary& summary) {
  return fmt::format("allow for drift over time and for the probe floor's ±{}",
                     format_duration(summary.latency.resolution()));
}

}  // namespace microflow
