#include "view/html/html_tails.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "view/arguments.h"
#include "view/html/html_page.h"
#include "view/tail_output.h"
#include "view/text/path_text.h"

namespace microflow {
namespace {

constexpr size_t kTailsInView = 10;
constexpr size_t kMostTailsOnPage = 100;

// Returns one segment of a bar whose full width stands for `whole_ns`.
Html bar_part(const char* hue, double start_ns, double duration_ns, double whole_ns,
              const std::string& tip) {
  const auto percent = [&](double ns) {
    return std::clamp(100 * ns / std::max(whole_ns, 1.0), 0.0, 100.0);
  };
  const double left = percent(start_ns);
  return element("span",
                 {{"class", fmt::format("hue-{}", hue)},
                  {"style", fmt::format("left:{:.2f}%;width:{:.2f}%", left,
                                        percent(start_ns + duration_ns) - left)},
                  {"data-tip", tip}},
                 {});
}

std::string cause_label(Cause cause, const std::string& detail) {
  return detail.empty() ? name_of(cause) : fmt::format("{}, {}", name_of(cause), detail);
}

std::string part_of(double part_ns, double whole_ns) {
  return format_percentage(part_ns / std::max(whole_ns, 1.0));
}

Html cause_totals(const std::vector<Tail>& tails) {
  std::map<Cause, double> totals;
  std::map<Cause, uint64_t> led;
  double whole_ns = 0;
  for (const Tail& tail : tails) {
    for (const CauseShare& each : tail.causes) totals[each.cause] += each.duration_ns;
    whole_ns += tail.latency_ns();
    ++led[tail.causes.front().cause];
  }
  std::vector<std::pair<Cause, double>> ranked(totals.begin(), totals.end());
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<Cause, double>::second);
  Html rows;
  for (const auto& [cause, ns] : ranked) {
    const std::string tip = fmt::format("{}: {} in all", name_of(cause), format_duration(ns));
    rows += styled(
        "div", "breakdown",
        element("span", name_of(cause)) + element("b", part_of(ns, whole_ns)) +
            styled("span", "bar", bar_part(hue_of(cause), 0, ns, whole_ns, tip)) +
            styled("span", "muted",
                   led[cause] > 0 ? "the main cause of " + count_of(led[cause], "call") : ""));
  }
  return rows;
}

Html tail_timeline(const Tail& tail) {
  const auto whole_ns = static_cast<double>(tail.latency_ns());
  Html parts = tail.spans_cut
                   ? bar_part("blank", 0, whole_ns, whole_ns, "not known")
                   : bar_part(hue_of(Cause::kOnCpu), 0, whole_ns, whole_ns, name_of(Cause::kOnCpu));
  for (const TailSpan& span : tail.spans) {
    parts += bar_part(
        hue_of(span.cause), span.start_ns, span.duration_ns, whole_ns,
        fmt::format("{}: {} from {}, on CPU {}", cause_label(span.cause, span.detail),
                    format_duration(span.duration_ns), format_duration(span.start_ns), span.cpu));
  }
  return styled("span", "bar", parts) +
         (tail.spans_cut ? element("small", "Only some stretches were kept; the totals are whole.")
                         : Html());
}

Html tail_details(const FunctionSummary& summary, const Tail& tail) {
  const Call& call = summary.call(tail.call);
  std::vector<std::pair<Html, Html>> facts = {
      {"when",
       fmt::format("{:.6f} s, on thread {} ({})", static_cast<double>(call.start_ns) / kSecond,
                   call.thread.id, call.thread.name)},
      {"timeline", tail_timeline(tail)}};
  if (tail.is_recorders_fault) facts.emplace_back("left out", "The recorder itself made it slow.");
  for (const auto& [cause, detail, duration_ns, count] : tail.causes) {
    std::string text = format_duration(duration_ns);
    if (cause != Cause::kOnCpu && count > 1) text += " in " + count_of(count, "stretch", "es");
    if (!detail.empty()) text += (count > 1 ? "; the longest: " : ": ") + detail;
    facts.emplace_back(swatch(hue_of(cause)) + name_of(cause), text);
  }
  if (const std::string inputs = captured_call_text(summary, call); !inputs.empty())
    facts.emplace_back("arguments", element("code", inputs));
  Html callers;
  for (const Caller& caller : tail.callers) {
    callers += element(
        "div", element("code", caller.name.empty() ? caller.return_address.hex() : caller.name));
  }
  if (!callers.empty()) facts.emplace_back("called from", callers);
  return fact_list(facts) + (tail.path ? element("pre", path_text(*tail.path, 0)) : Html());
}

Html tail_row(const FunctionSummary& summary, const Tail& tail) {
  const auto slowest_ns = static_cast<double>(summary.tails.front().latency_ns());
  Html parts;
  double start_ns = 0;
  for (const CauseShare& each : tail.causes) {
    parts += bar_part(hue_of(each.cause), start_ns, each.duration_ns, slowest_ns,
                      fmt::format("{}: {}, {}", cause_label(each.cause, each.detail),
                                  format_duration(each.duration_ns),
                                  part_of(each.duration_ns, tail.latency_ns())));
    start_ns += each.duration_ns;
  }
  const CauseShare& largest = tail.causes.front();
  const Html line = styled("span", "muted", fmt::format("call {}", tail.call)) +
                    element("b", format_duration(tail.latency_ns())) +
                    styled("span", "bar", parts) +
                    element("span", cause_label(largest.cause, largest.detail));
  return styled("details", "slow-call",
                element("summary", line) + element("div", tail_details(summary, tail)));
}

}  // namespace

const char* hue_of(Cause cause) {
  static constexpr std::array<const char*, kCauseCount> kHues = {"pale",  "blue", "orange", "red",
                                                                 "green", "sky",  "pink"};
  return kHues.at(static_cast<size_t>(cause));
}

Html tails_card(const FunctionSummary& summary) {
  if (!summary.watch) return {};
  const std::vector<Tail>& tails = summary.tails;
  Html content = element("p", watch_text(summary));
  if (tails.empty()) return card("Slow calls", content);

  const size_t listed = std::min(tails.size(), kMostTailsOnPage);
  Html in_view;
  Html folded;
  for (size_t index = 0; index < listed; ++index)
    (index < kTailsInView ? in_view : folded) += tail_row(summary, tails[index]);
  content += cause_totals(tails) +
             footnote(fmt::format("Shares of the measured time of {}; on-cpu is time in which no "
                                  "kernel event was seen. Open a call for more.",
                                  count_of(tails.size(), "call"))) +
             in_view;
  if (!folded.empty()) {
    const std::string label = fmt::format("The next {}", count_of(listed - kTailsInView, "call"));
    content += element("details", styled("summary", "note", label) + folded);
  }
  if (listed < tails.size()) content += footnote("perf microflow report --tails lists the rest.");
  return card("Slow calls", content);
}

}  // namespace microflow
