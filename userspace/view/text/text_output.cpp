#include "view/text_output.h"

#include <fmt/core.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "view/arguments.h"
#include "view/latency_driver.h"
#include "view/latency_text.h"
#include "view/summary_text.h"
#include "view/table.h"
#include "view/tail_output.h"

namespace microflow {
namespace {

std::string counts_text(const FunctionSummary& summary) {
  const CallCounts& counts = summary.counts;
  std::string text = count_of(counts.completed, "call") + " timed";
  const auto add = [&](uint64_t count, std::string_view what) {
    if (count > 0) text += fmt::format("; {} {}", format_count(count), what);
  };
  add(counts.abandoned, "abandoned (left by an exception, longjmp or exit)");
  add(counts.unpaired - std::min(counts.unpaired, counts.outlasted),
      "unpaired (their return was not seen, or they spanned a hold)");
  add(counts.outlasted,
      "still running when the budget took the probes out, so the tail is understated");
  add(summary.in_flight(), "still running at the end");
  return text + ".";
}

std::string no_calls_diagnosis(const FunctionSummary& summary) {
  if (summary.counts.entries > 0)
    return "It was entered, but no call returned while it was probed.";
  return "It was never called while it was probed. Check that the load reaches it, that this is "
         "the process that does the work, and that the compiler has not inlined it.";
}

std::string floor_text(const FunctionSummary& summary) {
  std::string text = fmt::format(
      "A probe floor of {} has been taken off, and these times are good to about ±{}.",
      format_duration(summary.floor_ns.value_or(0)), format_duration(summary.latency.resolution()));
  if (summary.nested_cost_ns >= 1) {
    text += fmt::format(" So has the modelled cost of probes inside the calls, {} on average.",
                        format_duration(summary.nested_cost_ns));
  }
  if (summary.calls_with_borrowed_floor > 0) {
    text += fmt::format(" For {} of the calls the floor is from another CPU or time.",
                        share(summary.calls_with_borrowed_floor, summary.latency.count()));
  }
  if (summary.latency.unchecked_quantile(0.5) < summary.latency.resolution()) {
    text += " The typical call is below the probe floor: `replay` can time it, probes cannot.";
  }
  return text;
}

std::string overhead_text(const FunctionSummary& summary) {
  const auto budget = summary.run.budget;
  std::string text = fmt::format(
      "Probed {} of the time, at a modelled cost of {} to the busiest thread ({}).",
      format_percentage(summary.probed_fraction()), format_percentage(summary.overhead_fraction()),
      budget ? "budget " + format_percentage(*budget) : "no budget");
  if (summary.probed_fraction() < 0.99 && summary.latency.count() > 0) {
    text +=
        " The counts are of calls made in that time; percentiles weight each by the time it stands "
        "for.";
  }
  return text;
}

std::string driver_text(const FunctionSummary& summary) {
  const auto driver = find_latency_driver(summary);
  if (!driver) return "";
  const auto median = [](const Dependence::Group& group) {
    return group.median_effect > 0 ? format_duration(group.median_effect) : "under the probe floor";
  };
  return paragraph(fmt::format(
      "Latency goes with {}: the median is {} at {}, and {} at {} ({} of the variance in rank).",
      driver->name, median(driver->dependence.lowest), driver->lowest_values,
      median(driver->dependence.highest), driver->highest_values,
      format_percentage(driver->dependence.share)));
}

std::string hold_text(const FunctionSummary& summary) {
  if (const Distribution pauses = summary.pauses(); pauses.count() > 0) {
    return paragraph(
        fmt::format("Holding a call paused its thread for a median of {} and at most {}. Held "
                    "calls are not timed.",
                    format_duration(pauses.unchecked_quantile(0.5)),
                    format_duration(pauses.max().value_or(0))));
  }
  const StatusTally& tally = summary.captured;
  const uint64_t curable = tally.count(Status::kNeedsHold) + tally.count(Status::kDiverged) +
                           tally.count(Status::kFault) + summary.live_calls_that_wrote();
  if (summary.run.capture != CaptureMode::kLive || curable * 100 <= tally.total()) return "";
  return paragraph(
      "Live capture reads memory a moment after each call, and cannot see floating-point "
      "arguments. "
      "Try --capture hold, which stops the thread at the entry for up to --max-pause.");
}

std::string capture_text(const FunctionSummary& summary) {
  std::string text = watch_text(summary);
  if (summary.captured.total() > 0 && summary.run.capture == CaptureMode::kArgs) {
    text += paragraph(fmt::format("The arguments of {} were captured.",
                                  count_of(summary.captured.total(), "call")));
  } else if (summary.captured.total() > 0) {
    text += statuses_text(summary.captured, summary) + hold_text(summary);
  }
  std::vector<std::string> counts;
  for (const auto& [event, count] : summary.counts_per_call())
    counts.push_back(fmt::format("{:.1f} {}", count, event));
  if (!counts.empty())
    text +=
        paragraph("Sampled calls that kept their CPU had, on average: " + join(counts, ", ") + ".");
  if (summary.counts.lost > 0) {
    text += paragraph(
        fmt::format("{} lost because the recorder fell behind; the latencies are not affected.",
                    count_of(summary.counts.lost, "sample")));
  }
  for (const std::string& note : summary.function.notes) text += paragraph(note);
  return text;
}

std::string function_report(const FunctionSummary& summary,
                            const std::vector<Quantile>& quantiles) {
  if (is_explored(summary)) return heading(summary) + paragraph(explored_note(summary));
  std::string text = heading(summary) + paragraph(counts_text(summary));
  if (summary.latency.count() == 0) {
    return text + paragraph(no_calls_diagnosis(summary)) + paragraph(overhead_text(summary)) +
           capture_text(summary);
  }
  text += '\n' + percentile_table({{"latency", &summary.latency, "measured, less the probe floor"},
                                   {"raw", &summary.raw_latency, "measured"}},
                                  quantiles);
  if (const std::string chart = histogram_chart(summary.latency); !chart.empty())
    text += '\n' + chart;
  return text + '\n' + driver_text(summary) + paragraph(floor_text(summary)) +
         paragraph(overhead_text(summary)) + capture_text(summary);
}

}  // namespace

std::string report_text(const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles) {
  std::vector<std::string> sections;
  sections.reserve(functions.size());
  for (const FunctionSummary& summary : functions)
    sections.push_back(function_report(summary, quantiles));
  return join(sections, "\n");
}

std::string calls_text(const std::vector<FunctionSummary>& functions) {
  std::vector<std::string> sections;
  for (const FunctionSummary& summary : functions) {
    Table table("rrrrll");
    table.add_row({"call", "at", "thread", "latency", "status", "arguments and result"});
    for (const Call& call : summary.calls) {
      const Verdict& verdict = call.verdict;
      const bool explains =
          !can_be_timed(verdict.status) && summary.run.capture != CaptureMode::kArgs;
      table.add_row(
          {std::to_string(call.id),
           fmt::format("{:.6f} s", static_cast<double>(call.start_ns) / kSecond),
           std::to_string(call.thread.id),
           call.latency_ns       ? format_duration(*call.latency_ns)
           : call.raw_latency_ns ? "too short"
                                 : "-",
           name_of(verdict.status),
           captured_call_text(summary, call) + (explains ? "  # " + verdict.detail : "")});
    }
    sections.push_back(
        heading(summary) + '\n' +
        (summary.calls.empty() ? paragraph("No calls were captured.") : table.render()));
  }
  return join(sections, "\n");
}

std::string recorded_text(const std::vector<FunctionSummary>& functions, const MemoryHeld& memory,
                          const std::string& path, uint64_t size) {
  std::string text;
  for (const FunctionSummary& summary : functions) {
    text += paragraph(summary.function.name + ": " + counts_text(summary), 0);
    if (summary.counts.completed == 0) text += paragraph(no_calls_diagnosis(summary));
    text += capture_text(summary);
  }
  text += paragraph(overhead_text(functions.front()), 0, 0);
  std::string holds = "It holds no process memory.";
  if (functions.front().run.capture == CaptureMode::kArgs) {
    holds = fmt::format("It holds arguments and results, with {} of the memory that they name.",
                        format_bytes(memory.buffer_bytes));
  } else if (memory.pages > 0 || memory.buffer_bytes > 0) {
    holds = fmt::format("It holds {} of process memory and {}: guard it like a core dump.",
                        format_bytes(memory.pages * kPageSize + memory.buffer_bytes),
                        count_of(memory.objects, "ELF file"));
  } else if (memory.objects > 0) {
    holds = fmt::format("It holds {} and no process memory.", count_of(memory.objects, "ELF file"));
  }
  return text + paragraph(fmt::format("Wrote {} ({}). {}", path, format_bytes(size), holds), 0, 0);
}

}  // namespace microflow
