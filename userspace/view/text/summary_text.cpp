#include "view/text/summary_text.h"

#include "base/units.h"
#include "base/wall_time.h"
#include "view/table.h"

namespace microflow {

std::string share(uint64_t part, uint64_t whole) {
  return format_percentage(static_cast<double>(part) / static_cast<double>(whole));
}

std::string explored_note(const FunctionSummary& summary) {
  return fmt::format("{} from `explore`; none is production's. `replay` times them.",
                     count_of(summary.calls.size(), "solved call"));
}

std::string heading(const FunctionSummary& summary, const std::string& lead) {
  const Run& run = summary.run;
  std::string origin =
      fmt::format("{} on {}, {}", run.command, run.host.name, utc_date(run.started_unix_ns));
  if (!is_explored(summary)) {
    origin += ", for " + format_duration(summary.times.duration_ns);
    for (const auto& [key, value] : run.shown_labels())
      origin += fmt::format(", {}={}", key, value);
  }
  std::string text = paragraph(summary.function.name + " in " + summary.object_path, 0) + lead;
  if (!run.finished)
    text += paragraph("The recorder had not finished: this is what it saved so far.");
  return text + paragraph(origin);
}

std::string latency_sentence(const Distribution& latency) {
  if (!latency.has_samples_for(0.5))
    return fmt::format("A median takes {} calls, and fewer were timed.", samples_needed(0.5));
  const auto median = latency.quantile(0.5);
  std::string text = median ? "The median call takes " + format_duration(*median)
                            : "The median call is too short to measure";
  for (const auto& [name, fraction] : {std::pair("p99", 0.99), {"p90", 0.9}}) {
    if (const auto ns = latency.quantile(fraction))
      return fmt::format("{}, and the {} is {}.", text, name, format_duration(*ns));
  }
  return text + '.';
}

std::string no_calls_diagnosis(const FunctionSummary& summary) {
  if (summary.run.is_thinned)
    return "`watch` has dropped its latencies to save room, and kept only its slow calls.";
  if (summary.counts.entries > 0)
    return "It was entered, but no call returned while it was probed.";
  if (!summary.calls.empty() || summary.counts.lost > 0)
    return "It was called, but every call that was seen was held, and held calls are not timed.";
  // Probes cover only one copy of the code in the chosen processes, so the function may still have
  // run.
  std::string text =
      "No call reached its probes. Either it was never called while it was probed, or its work was "
      "done where they do not see: in another process (--children adds a server's workers), in "
      "another file's function of the same name (choose with -x), in a remapped copy or an inlined "
      "one that is not listed, or in a call that had begun earlier.";
  if (summary.probed_fraction() < 0.99) {
    text += fmt::format(" The probes were in for only {} of the time.",
                        format_percentage(summary.probed_fraction()));
  }
  return text;
}

std::string coverage_text(const std::optional<Coverage>& coverage) {
  if (!coverage || coverage->calls == 1 || coverage->calls == 0) return "";
  const char* tail =
      coverage->is_tail_by_size ? "the tenth that run the most instructions" : "those above p99";
  return fmt::format("The calls that replay stand for {} of production's, and for {} of {}.",
                     format_percentage(coverage->calls),
                     coverage->tail ? format_percentage(*coverage->tail) : "an unknown share",
                     tail);
}

std::string statuses_text(const StatusTally& tally, const FunctionSummary& summary) {
  const uint64_t verified = tally.count(Status::kVerified);
  std::string text = paragraph(
      fmt::format("{} of {} verified ({}).", format_count(verified),
                  count_of(tally.total(), is_explored(summary) ? "solved call" : "captured call"),
                  share(verified, tally.total())));
  for (const auto& [status, count] : tally.counts()) {
    if (status == Status::kVerified) continue;
    text +=
        paragraph(fmt::format("{} {}, {}: {}", format_count(count), name_of(status),
                              can_be_timed(status) ? "timed" : "left out", tally.reasons(status)),
                  4, 6);
  }
  return text;
}

std::string written_memory_text(const FunctionSummary& summary) {
  const uint64_t count = summary.live_calls_that_wrote();
  if (count == 0) return "";
  return paragraph(
      fmt::format("{} wrote long-lived memory, which was read after they had changed it; "
                  "their replay may do other work than they did.",
                  count_of(count, "replayable call")));
}

}  // namespace microflow
