#include "view/findings_answer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "recording/summary.h"
#include "view/latency_driver.h"

namespace microflow {
namespace {

constexpr size_t kCallersShown = 5;

std::string what_slow_calls_do(const TailFinding& finding) {
  const std::string place = finding_place(finding);
  const std::string call = finding.system_call.empty() ? "" : finding.system_call + " in ";
  switch (finding.cause) {
    case Cause::kOnCpu: return "running " + place;
    case Cause::kBlocked: return fmt::format("waiting in {}{}", call, place);
    case Cause::kSyscall: return fmt::format("in the kernel, for {}{}", call, place);
    case Cause::kPageFault: return "in page faults in " + place;
    case Cause::kPreempted: return "waiting for a CPU";
    case Cause::kThrottled: return "throttled by its cgroup";
    case Cause::kInterrupt:
      return call.empty() ? "in interrupts" : fmt::format("in softirqs, for {}{}", call, place);
  }
  return "";
}

std::string how_often(double per_second) {
  if (per_second < 0.75) return fmt::format("once in {:.0f} s", std::max(1 / per_second, 2.0));
  if (per_second < 1.5) return "once a second";
  return fmt::format("{} times a second", format_count(std::llround(per_second)));
}

}  // namespace

std::string finding_share(const TailFinding& finding) {
  return fmt::format("{:.0f}% ({:.0f}% to {:.0f}%)", 100 * finding.share, 100 * finding.least_share,
                     100 * finding.most_share);
}

std::string finding_place(const TailFinding& finding) {
  return finding.function + (finding.source.empty() ? "" : " (" + finding.source + ")");
}

std::string finding_detail(const TailFinding& finding) {
  std::vector<std::string> callers = finding.callers;
  if (callers.size() > kCallersShown + 1) {
    callers.resize(kCallersShown);
    callers.emplace_back("...");
  }
  if (callers.empty()) return finding.detail;
  return fmt::format("{}{}called from {}", finding.detail, finding.detail.empty() ? "" : "; ",
                     join(callers, " < "));
}

std::string findings_conclusion(const FunctionSummary& summary, const TailFindings& tail) {
  if (summary.run.is_thinned)
    return "`watch` has dropped its typical calls, so the slow ones cannot be set against them.";
  if (!tail.threshold_ns) {
    return fmt::format("Only {} could be timed, which is too few to say which are slow.",
                       count_of(summary.latency.count(), "call"));
  }
  if (tail.findings.empty())
    return "No cause stands out from the noise in the time that slow calls add.";
  const TailFinding& first = tail.findings.front();
  const bool names_culprit = first.culprit && first.culprit->function != first.function;
  double under_culprit = 0;
  for (const TailFinding& each : tail.findings) {
    if (first.culprit && each.culprit && each.culprit->function == first.culprit->function)
      under_culprit += each.share;
  }
  const std::string in_all = under_culprit > first.share
                                 ? fmt::format(" In all, {} accounts for {:.0f}%.",
                                               first.culprit->function, 100 * under_culprit)
                                 : "";
  return fmt::format(
      "Of the time that slow calls add, {:.0f}% is spent {}{}. That happens about {}, and adds "
      "{} on average.{}",
      100 * first.share, what_slow_calls_do(first),
      names_culprit ? ", under " + first.culprit->function : "", how_often(first.per_second),
      format_duration(first.mean_ns), in_all);
}

std::vector<std::string> findings_evidence(const FunctionSummary& summary,
                                           const TailFindings& tail) {
  constexpr double kWideInterval = 0.4;
  constexpr double kNoticeableShare = 0.15;
  const char* remedy = "A longer -d or a larger --budget would give more.";
  if (summary.run.is_thinned) return {};
  if (!tail.threshold_ns) return {remedy};
  std::string basis = fmt::format(
      "Shares (with 95% intervals) are estimated from {} over {}, timed in {} of the time",
      count_of(tail.slow_calls, "call"), format_duration(*tail.threshold_ns),
      format_percentage(summary.watched_fraction()));
  if (tail.stalls > 0)
    basis += fmt::format(", and {} that sampling found", count_of(tail.stalls, "stall"));
  if (tail.recorders_calls > 0) {
    basis += fmt::format(". Left out: {} that the recorder made slow",
                         count_of(tail.recorders_calls, "call"));
    if (3 * tail.recorders_calls > tail.slow_calls)
      basis += ", and which raise the tail's latencies";
  }
  std::vector<std::string> sentences = {basis + "."};
  const double probes_share = summary.function.overhead_ns.value_or(0) *
                              summary.latency.total_weight() /
                              std::max(summary.times.duration_ns, 1.0);
  if (probes_share > kNoticeableShare)
    sentences.emplace_back("Under the probes, rates may read low.");
  if (const auto driver = find_latency_driver(summary, true);
      driver && driver->dependence.highest.median_effect > *tail.threshold_ns) {
    sentences.push_back(
        fmt::format("The slow calls go with {} at {}.", driver->name, driver->highest_values));
  }
  const bool is_thin =
      tail.findings.empty()
          ? tail.slow_calls + tail.stalls < 100
          : tail.findings.front().most_share - tail.findings.front().least_share > kWideInterval;
  if (is_thin) sentences.push_back(fmt::format("The evidence is thin. {}", remedy));
  return sentences;
}

std::string why_conclusion(const WhyResult& result) {
  const auto& [summary, tail] = result.handlers.front();
  std::string text = short_name(summary.function);
  if (result.handlers.size() > 1)
    text += fmt::format(" has the worst tail of the {} handlers", result.handlers.size());
  const auto median_ns = summary.latency.quantile(0.5);
  const auto slow_ns = summary.latency.quantile(result.quantile.fraction);
  if (slow_ns) {
    text += fmt::format(": its {} is {}, and its median {}", result.quantile.name,
                        format_duration(*slow_ns),
                        median_ns ? format_duration(*median_ns) : "too short for these probes");
  } else if (result.handlers.size() == 1) {
    text += " was timed";
  }
  return text + ". " + findings_conclusion(summary, tail);
}

std::string why_capture(const WhyResult& result) {
  if (!result.captured || result.captured->calls.empty()) {
    return fmt::format("{} has the timings and stacks, but no call was captured for replay.",
                       result.file);
  }
  const FunctionSummary& captured = *result.captured;
  return fmt::format(
      "{} also holds {} of {}, of which {} can be replayed. Guard it like a core dump.",
      result.file, count_of(captured.calls.size(), "call"), short_name(captured.function),
      format_count(captured.captured.timeable()));
}

}  // namespace microflow
