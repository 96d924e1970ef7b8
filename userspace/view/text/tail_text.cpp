#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "paths/findings/findings.h"
#include "paths/findings/slow_events.h"
#include "view/arguments.h"
#include "view/findings_answer.h"
#include "view/table.h"
#include "view/tail_output.h"
#include "view/text/path_text.h"
#include "view/text/summary_text.h"

namespace microflow {
namespace {

std::string time_text(int64_t ns) { return format_duration(static_cast<double>(ns)); }

std::string start_text(const auto& event) {
  return fmt::format("{:.6f} s", static_cast<double>(event.start_ns) / kSecond);
}

std::string causes_table(const std::vector<Tail>& tails) {
  struct Sum {
    Cause cause{};
    uint64_t calls = 0;
    int64_t ns = 0;
    const Tail* slowest = nullptr;
  };
  std::vector<Sum> sums(kCauseCount);
  int64_t total_ns = 0;
  for (const Tail& tail : tails) {
    for (const CauseShare& each : tail.causes) {
      Sum& sum = sums.at(static_cast<size_t>(each.cause));
      sum.cause = each.cause;
      sum.ns += each.duration_ns;
      total_ns += each.duration_ns;
    }
    Sum& main = sums.at(static_cast<size_t>(tail.causes.front().cause));
    if (main.calls++ == 0) main.slowest = &tail;
  }
  std::ranges::sort(sums, std::greater(), &Sum::ns);
  Table table("lrrrl");
  table.add_row({"cause", "of their time", "main cause of", "slowest", ""});
  for (const Sum& sum : sums) {
    if (sum.ns == 0) continue;
    const Tail* slowest = sum.slowest;
    table.add_row({name_of(sum.cause), share(sum.ns, total_ns), count_of(sum.calls, "call"),
                   slowest != nullptr ? time_text(slowest->latency_ns()) : "-",
                   slowest != nullptr ? fmt::format("call {}", slowest->call) : ""});
  }
  return table.render();
}

std::string tail_in_full(const FunctionSummary& summary, const Tail& tail,
                         const std::map<RowId, std::string>& missing_paths) {
  const Call& call = summary.call(tail.call);
  std::string text = paragraph(fmt::format("call {}: {}, at {}, in {} (thread {}) on CPU {}",
                                           call.id, time_text(tail.latency_ns()), start_text(call),
                                           call.thread.name, call.thread.id, call.cpu));
  if (tail.is_recorders_fault) text += paragraph("The recorder itself made it slow.", 4, 6);
  if (const std::string inputs = captured_call_text(summary, call); !inputs.empty())
    text += paragraph(inputs, 4, 6);
  Table table("lrrl");
  for (const CauseShare& each : tail.causes) {
    const std::string times = each.count > 1
                                  ? fmt::format("{} times{}", format_count(each.count),
                                                each.detail.empty() ? "" : "; the longest: ")
                                  : "";
    table.add_row({name_of(each.cause), time_text(each.duration_ns),
                   share(each.duration_ns, std::max<int64_t>(tail.latency_ns(), 1)),
                   times + each.detail});
  }
  text += table.render(4);
  std::vector<std::string> callers;
  callers.reserve(tail.callers.size());
  for (const Caller& caller : tail.callers) callers.push_back(caller.name);
  if (!callers.empty()) text += paragraph("Called from " + join(callers, " < "), 4, 6);
  if (tail.path) return text + path_text(*tail.path);
  const auto missing = missing_paths.find(call.id);
  return missing == missing_paths.end()
             ? text
             : text + paragraph("No path: " + missing->second + ".", 4, 6);
}

// The stalls that are longer than nearly all timed calls. Shorter ones would add nothing.
std::string stalls_text(const FunctionSummary& summary) {
  std::vector<SlowEvent> events = slow_events(summary);
  events.resize(std::min(events.size(), 2 * kTailsInFull));
  std::erase_if(events, [](const SlowEvent& event) { return event.call.has_value(); });
  std::string text;
  for (const SlowEvent& stall : std::span(events).first(std::min(events.size(), kTailsInFull))) {
    text += paragraph(fmt::format("stall: {}, at {}, in thread {}: {}", event_latency_text(stall),
                                  start_text(stall), stall.thread, event_cause_text(stall)),
                      2, 6) +
            paragraph("in " + event_stack_text(stall), 4, 6);
  }
  return text.empty() ? "" : '\n' + text + paragraph(kStallExplanation);
}

std::string function_tails(const FunctionSummary& summary,
                           const std::map<RowId, std::string>& missing_paths, bool with_findings) {
  constexpr size_t kTailsListed = 25;
  std::string text = heading(summary);
  if (!summary.watch) return text + paragraph("It was recorded without --tail.");
  if (with_findings) {
    const TailFindings tail = find_tail_causes(summary);
    text += '\n' + paragraph(findings_conclusion(summary, tail), 2, 2) +
            findings_text(tail, SIZE_MAX) + '\n';
    for (const std::string& sentence : findings_evidence(summary, tail))
      text += paragraph(sentence);
  }
  text += watch_text(summary);
  if (with_findings) text += stalls_text(summary);
  if (summary.tails.size() > 1) text += '\n' + causes_table(summary.tails);
  Table rest("rrrlll");
  rest.add_row({"call", "at", "latency", "cause", "detail", "arguments and result"});
  for (size_t index = 0; index < std::min(summary.tails.size(), kTailsListed); ++index) {
    const Tail& tail = summary.tails[index];
    if (index < kTailsInFull) {
      text += '\n' + tail_in_full(summary, tail, missing_paths);
      continue;
    }
    const Call& call = summary.call(tail.call);
    rest.add_row({std::to_string(call.id), start_text(call), time_text(tail.latency_ns()),
                  name_of(tail.causes.front().cause), tail.causes.front().detail,
                  captured_call_text(summary, call)});
  }
  if (summary.tails.size() <= kTailsInFull) return text;
  return text + '\n' + paragraph("The next, which `report --tails --call ID` shows in full:") +
         rest.render() +
         (summary.tails.size() > kTailsListed
              ? paragraph(fmt::format("`--json` lists all {}.", format_count(summary.tails.size())))
              : "");
}

}  // namespace

std::string watch_text(const FunctionSummary& summary) {
  if (!summary.watch) return "";
  const TailWatch& watch = *summary.watch;
  const auto kept =
      static_cast<uint64_t>(std::ranges::count(summary.calls, Origin::kTail, &Call::origin));
  std::string text;
  if (!watch.threshold_ns) {
    text = fmt::format(
        "Too few calls were timed to find {}. Kept instead: {}, each the slowest until then.",
        watch.trigger, count_of(kept, "call"));
  } else {
    const std::string threshold = time_text(*watch.threshold_ns);
    text = fmt::format(
        "Slower than {}: {}, of which {} kept.",
        watch.trigger.starts_with('p') ? fmt::format("{} (lately {})", watch.trigger, threshold)
                                       : threshold,
        count_of(watch.triggered, "call"),
        kept + watch.lost < watch.triggered && kept > 0 ? "the slowest " + format_count(kept)
                                                        : format_count(kept));
  }
  if (watch.lost > 0)
    text += fmt::format(
        " {} more came faster than the recorder may capture them, and are only counted.",
        format_count(watch.lost));
  text += fmt::format(" Watched {} of the time", format_percentage(summary.watched_fraction()));
  if (summary.watched_fraction() < 0.99) {
    text += summary.run.budget ? ": raise --budget, or give --budget off, to miss fewer slow calls"
                               : ": raise --max-probed to miss fewer slow calls";
  }
  return paragraph(text + ".");
}

std::string event_latency_text(const SlowEvent& event) {
  return (event.call ? "" : "≥") + time_text(event.latency_ns);
}

std::string event_cause_text(const SlowEvent& event) {
  return name_of(event.cause) + (event.detail.empty() ? "" : " (" + event.detail + ")");
}

std::string event_stack_text(const SlowEvent& event) {
  std::vector<std::string> names = event.stack;
  if (!names.empty() && !event.source.empty()) names.front() += " (" + event.source + ")";
  return join(names, " < ");
}

std::string findings_text(const TailFindings& tail, size_t most) {
  std::string text = tail.findings.empty() ? "" : "\n";
  std::set<std::vector<std::string>> shown_callers;
  for (const TailFinding& finding :
       std::span(tail.findings).first(std::min(most, tail.findings.size()))) {
    text += printable(fmt::format("  {:18}  {:10} {}", finding_share(finding),
                                  name_of(finding.cause), finding_place(finding))) +
            '\n';
    const std::string detail =
        shown_callers.insert(finding.callers).second ? finding_detail(finding) : finding.detail;
    if (!detail.empty()) text += paragraph(detail, 6, 6);
  }
  return text;
}

std::string tails_text(const std::vector<FunctionSummary>& functions,
                       const std::map<RowId, std::string>& missing_paths, bool with_findings) {
  std::vector<std::string> sections;
  sections.reserve(functions.size());
  for (const FunctionSummary& summary : functions)
    sections.push_back(function_tails(summary, missing_paths, with_findings));
  return join(sections, "\n");
}

}  // namespace microflow
