#include "view/text/text_output.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "os/system_call.h"
#include "view/arguments.h"
#include "view/latency_driver.h"
#include "view/table.h"
#include "view/tail_output.h"
#include "view/text/latency_text.h"
#include "view/text/summary_text.h"

namespace microflow {
namespace {

std::string counts_text(const FunctionSummary& summary) {
  const CallCounts& counts = summary.counts;
  std::string text = count_of(counts.completed, "call") + " timed";
  const auto add = [&](uint64_t count, std::string_view what) {
    if (count > 0) text += fmt::format("; {} {}", format_count(count), what);
  };
  add(counts.abandoned, summary.function.region
                            ? "abandoned (they did not come to its end)"
                            : "abandoned (left by an exception, longjmp or exit)");
  add(counts.unpaired - std::min(counts.unpaired, counts.outlasted),
      "unpaired (their return was not seen, or they spanned a hold)");
  add(counts.outlasted,
      "still running when the budget took the probes out, so the tail is understated");
  add(counts.untimed, "left out, because sampling slowed them");
  add(summary.in_flight(), "still running at the end");
  return text + ".";
}

std::string floor_text(const FunctionSummary& summary) {
  std::string text = fmt::format(
      "A probe floor of {} has been taken off, and these times are good to about ±{}.",
      format_duration(summary.floor_ns.value_or(0)), format_duration(summary.latency.resolution()));
  if (summary.function.probes == ProbeMethod::kPatch) {
    text += fmt::format(" The function was patched, which added about {} to each call.",
                        format_duration(summary.function.overhead_ns.value_or(0)));
  }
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
    if (summary.function.probes == ProbeMethod::kKernel) text += " `--probes patch` may.";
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
  const std::string twins =
      driver->twins.empty()
          ? ""
          : fmt::format(
                " It varies together with {}, so these calls cannot show which is the cause.",
                join(driver->twins, ", "));
  return paragraph(fmt::format(
      "Latency goes with {}: the median is {} at {}, and {} at {} ({} of the variance in rank).{}",
      driver->name, median(driver->dependence.lowest), driver->lowest_values,
      median(driver->dependence.highest), driver->highest_values,
      format_percentage(driver->dependence.share), twins));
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
                           tally.count(Status::kFault) + tally.count(Status::kSyscall) +
                           summary.live_calls_that_wrote();
  if (summary.run.capture != CaptureMode::kLive || curable * 100 <= tally.total()) return "";
  const auto gives_command = [](const std::string& note) {
    return note.find("--capture auto") != std::string::npos;
  };
  if (std::ranges::any_of(summary.function.notes, gives_command)) return "";
  return paragraph(
      "Live capture reads memory a moment after each call, and sees neither system calls nor "
      "floating-point arguments. "
      "Try --capture hold, which stops the thread for up to --max-pause, or --capture auto, which "
      "does so only where it must.");
}

std::string capture_text(const FunctionSummary& summary) {
  std::string text = watch_text(summary);
  if (summary.captured.total() > 0 && summary.run.capture == CaptureMode::kArgs) {
    text += paragraph(fmt::format("The arguments of {} were captured.",
                                  count_of(summary.captured.total(), "call")));
  } else if (summary.captured.total() > 0) {
    text += statuses_text(summary.captured, summary) + written_memory_text(summary) +
            hold_text(summary);
    if (const std::string coverage = coverage_text(summary.replayable_coverage());
        !coverage.empty())
      text += paragraph(coverage);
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

std::string system_calls_text(const Call& call) {
  constexpr size_t kMostListed = 12;
  std::vector<std::string> parts;
  for (const SystemCall& each : call.system_calls()) {
    if (parts.size() == kMostListed) {
      parts.push_back(fmt::format("and {} more", call.system_calls().size() - kMostListed));
      break;
    }
    parts.push_back(fmt::format(
        "{} = {}{}", system_call_name(each.number), each.result,
        each.kernel_ns ? " in " + format_duration(static_cast<double>(*each.kernel_ns)) : ""));
  }
  return parts.empty() ? "" : "  [" + join(parts, ", ") + "]";
}

std::string function_report(const FunctionSummary& summary,
                            const std::vector<Quantile>& quantiles) {
  if (is_explored(summary)) return heading(summary) + paragraph(explored_note(summary));
  if (summary.latency.count() == 0) {
    return heading(summary,
                   paragraph(no_calls_diagnosis(summary)) + paragraph(counts_text(summary))) +
           paragraph(overhead_text(summary)) + capture_text(summary);
  }
  std::string text = heading(summary, paragraph(latency_sentence(summary.latency)) +
                                          driver_text(summary) + paragraph(counts_text(summary)));
  std::vector<LatencyRow> rows = {{"latency", &summary.latency, "measured, less the probe floor"},
                                  {"raw", &summary.raw_latency, "measured"}};
  if (summary.user_latency.count() > 0) {
    rows.push_back({"kernel", &summary.kernel_time, "measured, in system calls or preempted"});
    rows.push_back({"user", &summary.user_latency,
                    "the rest, ±" + format_duration(summary.user_latency.resolution())});
  }
  text += '\n' + percentile_table(rows, quantiles);
  if (const std::string chart = histogram_chart(summary.latency); !chart.empty())
    text += '\n' + chart;
  return text + '\n' + paragraph(floor_text(summary)) + paragraph(overhead_text(summary)) +
         capture_text(summary);
}

std::string copies_report(const CopyGroup& group, const std::vector<Quantile>& quantiles) {
  std::vector<LatencyRow> rows = {{"all", &group.latency, count_of(group.latency.count(), "call")}};
  for (const FunctionSummary* copy : group.copies) {
    if (const uint64_t count = copy->latency.count(); count > 0)
      rows.push_back({group.label_of(*copy), &copy->latency, count_of(count, "call")});
  }
  return paragraph(fmt::format("{}: its {} copies together, of which {} had calls", group.name,
                               group.copies.size(), rows.size() - 1),
                   0) +
         (rows.size() > 1 ? '\n' + percentile_table(rows, quantiles) : "");
}

}  // namespace

std::string report_text(const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles) {
  std::vector<std::string> sections;
  const std::vector<CopyGroup> groups = copy_groups(functions);
  sections.reserve(groups.size() + functions.size());
  for (const CopyGroup& group : groups) sections.push_back(copies_report(group, quantiles));
  for (const FunctionSummary& summary : functions) {
    if (!is_idle_copy(summary, groups)) sections.push_back(function_report(summary, quantiles));
  }
  return join(sections, "\n");
}

std::string calls_text(const std::vector<FunctionSummary>& functions, bool is_verbose) {
  constexpr size_t kLongestPart = 100;
  const auto brief = [&](const std::string& text) {
    return is_verbose ? text : shortened(text, kLongestPart);
  };
  std::vector<std::string> sections;
  for (const FunctionSummary& summary : functions) {
    Table table("rrrrll");
    table.add_row({"call", "at", "thread", "latency", "status", "arguments and result"});
    for (const Call& call : summary.calls) {
      const Verdict& verdict = call.verdict;
      const bool explains =
          !can_be_timed(verdict.status) && summary.run.capture != CaptureMode::kArgs;
      table.add_row({std::to_string(call.id),
                     fmt::format("{:.6f} s", static_cast<double>(call.start_ns) / kSecond),
                     std::to_string(call.thread.id),
                     call.latency_ns       ? format_duration(*call.latency_ns)
                     : call.raw_latency_ns ? "too short"
                                           : "-",
                     name_of(verdict.status),
                     captured_call_text(summary, call, !is_verbose) +
                         brief(system_calls_text(call)) +
                         (explains ? "  # " + brief(verdict.detail) : "")});
    }
    sections.push_back(
        heading(summary) + '\n' +
        (summary.calls.empty() ? paragraph("No calls were captured.") : table.render()));
  }
  const std::string text = join(sections, "\n");
  const bool has_cut = !is_verbose && text.find("…") != std::string::npos;
  return has_cut ? text + '\n' + paragraph("--verbose shows what … stands for.", 0) : text;
}

std::string recorded_text(const std::vector<FunctionSummary>& functions, const MemoryHeld& memory,
                          const std::string& path, uint64_t size) {
  std::string text;
  const std::vector<CopyGroup> groups = copy_groups(functions);
  for (const CopyGroup& group : groups) {
    text += paragraph(fmt::format("{}: {} timed in its {} copies together.", group.name,
                                  count_of(group.latency.count(), "call"), group.copies.size()),
                      0);
  }
  for (const FunctionSummary& summary : functions) {
    if (is_idle_copy(summary, groups)) continue;
    text += paragraph(summary.function.name + ": " + counts_text(summary), 0);
    if (summary.counts.completed == 0) text += paragraph(no_calls_diagnosis(summary));
    text += capture_text(summary);
  }
  text += paragraph(overhead_text(functions.front()), 0, 0);
  const bool has_system_calls = std::ranges::any_of(functions, [](const FunctionSummary& each) {
    return std::ranges::any_of(each.calls,
                               [](const Call& call) { return !call.system_calls().empty(); });
  });
  std::string holds = "It holds no process memory.";
  if (functions.front().run.capture == CaptureMode::kArgs) {
    holds = fmt::format("It holds arguments and results, with {} of the memory that they name.",
                        format_bytes(memory.buffer_bytes));
  } else if (memory.pages > 0 || memory.buffer_bytes > 0) {
    holds = fmt::format("It holds {} of process memory and {}: guard it like a core dump.",
                        format_bytes(memory.pages * kPageSize + memory.buffer_bytes),
                        count_of(memory.objects, "ELF file"));
    if (has_system_calls)
      holds += " It also holds the data that calls read and wrote through system calls.";
  } else if (memory.objects > 0) {
    holds = fmt::format("It holds {} and no process memory.", count_of(memory.objects, "ELF file"));
  }
  return text + paragraph(fmt::format("Wrote {} ({}). {}", path, format_bytes(size), holds), 0, 0);
}

}  // namespace microflow
