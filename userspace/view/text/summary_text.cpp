#include "view/summary_text.h"

#include <array>
#include <ctime>

#include "base/clock.h"
#include "base/units.h"
#include "view/table.h"

namespace microflow {
namespace {

std::string format_date(int64_t unix_ns) {
  const time_t seconds = unix_ns / kSecond;
  tm parts{};
  ::gmtime_r(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M UTC", &parts)};
}

}  // namespace

std::string share(uint64_t part, uint64_t whole) {
  return format_percentage(static_cast<double>(part) / static_cast<double>(whole));
}

std::string explored_note(const FunctionSummary& summary) {
  return fmt::format("{} from `explore`; none is production's. `replay` times them.",
                     count_of(summary.calls.size(), "solved call"));
}

std::string heading(const FunctionSummary& summary) {
  const Run& run = summary.run;
  std::string origin =
      fmt::format("{} on {}, {}", run.command, run.host.name, format_date(run.started_unix_ns));
  if (!is_explored(summary)) {
    origin += ", for " + format_duration(summary.times.duration_ns);
    for (const auto& [key, value] : run.labels) origin += fmt::format(", {}={}", key, value);
  }
  std::string text =
      paragraph(summary.function.name + " in " + summary.object_path, 0) + paragraph(origin);
  if (!run.finished)
    text += paragraph("The recorder had not finished: this is what it saved so far.");
  return text;
}

std::string statuses_text(const StatusTally& tally, const FunctionSummary& summary) {
  const uint64_t verified = tally.count(Status::kVerified);
  std::string text = paragraph(
      fmt::format("{} of {} verified ({}).", format_count(verified),
                  count_of(tally.total(), is_explored(summary) ? "solved call" : "captured call"),
                  share(verified, tally.total())));
  for (const auto& [status, count] : tally.counts()) {
    if (status == Status::kVerified) continue;
    text += paragraph(
        fmt::format("{} {}, {}: {}", format_count(count), name_of(status),
                    can_be_timed(status) ? "timed" : "left out", tally.commonest_detail(status)),
        4, 6);
  }
  if (const uint64_t count = summary.live_calls_that_wrote(); count > 0) {
    text += paragraph(
        fmt::format("{} wrote long-lived memory, which was read after they had changed it; "
                    "their replay may do other work than they did.",
                    count_of(count, "replayable call")));
  }
  return text;
}

}  // namespace microflow
