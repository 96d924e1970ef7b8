#include "view/text/replay_text.h"

#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "view/build_output.h"
#include "view/diff_output.h"
#include "view/table.h"
#include "view/text/latency_text.h"
#include "view/text/summary_text.h"

namespace microflow {
namespace {

std::string basis_of(const ScenarioResult& scenario) {
  const auto interval = scenario.interval(0.5);
  if (!interval) return count_of(scenario.calls, "call");
  return fmt::format("p50 in {} to {}", format_duration(interval->first),
                     format_duration(interval->second));
}

std::string candidates_table(const FitResult& fit) {
  if (!fit.profile) return "";
  Table table("lrrl");
  table.add_row({"state", "latency error", "profile distance", ""});
  for (const FitResult::Candidate& each : fit.candidates) {
    table.add_row({each.name, fmt::format("{:.0f}%", 100 * each.latency_error),
                   each.profile ? fmt::format("{:.2f}", each.profile->distance) : "-",
                   each.name == fit.state ? "chosen"
                   : each.is_allowed      ? "possible"
                                          : "ruled out"});
  }
  return table.render(4) + '\n';
}

std::string fit_text(const FitResult& fit, const char* target, bool is_verbose) {
  std::vector<std::string> errors;
  errors.reserve(fit.held_out.size());
  for (const FitResult::Error& error : fit.held_out)
    errors.push_back(fmt::format("{} {:+.0f}%", error.quantile, 100 * error.relative()));
  const bool is_judged = !fit.tail_quantile.empty();
  std::string text;
  if (fit.is_to_replayed_calls) {
    target = "those calls in production";
    text = paragraph(fmt::format(
        "The calls that replay are {} of production's. `fitted` is fitted to the latencies that "
        "those had, and says nothing of the others.",
        format_percentage(fit.replayed_share)));
  } else if (fit.replayed_share < 1) {
    text = paragraph(fmt::format("The calls that replay are {} of production's.",
                                 format_percentage(fit.replayed_share)));
  }
  text += paragraph(!is_judged
                        ? "Too few calls were held out to judge the fit."
                        : fmt::format("On the calls held out of the fit, it is off from {} by: {}.",
                                      target, join(errors, ", ")));
  if (!fit.has_good_latencies && is_judged) {
    text += paragraph(
        "That is a poor fit. Something other than these states sets the latency: another CPU, "
        "contention, the kernel, or calls that were left out.");
  }
  if (fit.tail_unexplained) {
    text += paragraph(fmt::format("It leaves {:.0f}% of the calls above the {} of {} unexplained.",
                                  100 * *fit.tail_unexplained, fit.tail_quantile, target));
  }
  if (!fit.constrained_by.empty())
    text += paragraph("Production's " + join(fit.constrained_by, " and ") +
                      " chose among the states whose latencies fit.");
  text += paragraph(profile_text(fit));
  if (!is_verbose) return text;
  text += candidates_table(fit);
  Table table("lrr");
  table.add_row({"", fit.state == "recorded-order" ? "nearest" : "fitted", "fits as well"});
  for (const FitResult::Aspect& aspect : fit.aspects) {
    table.add_row({aspect.label, fmt::format("{:.0f}%", 100 * aspect.chosen),
                   fmt::format("{:.0f}% to {:.0f}%", 100 * aspect.least, 100 * aspect.most)});
  }
  return text + table.render(4) + '\n';
}

std::string tail_split_text(const std::optional<TailSplit>& split) {
  if (!split) return "";
  const auto signed_duration = [](double ns) {
    return (ns < 0 ? "-" : "") + format_duration(std::abs(ns));
  };
  Table table("lrl");
  table.add_row({"input", format_duration(split->input_ns), "the same calls in a hot loop"});
  table.add_row({"machine state", format_duration(split->state_ns), "what `fitted` adds"});
  table.add_row({"operating system",
                 split->system_ns ? format_duration(*split->system_ns) : "unknown",
                 !split->system_ns              ? "it is in the next row"
                 : split->includes_system_calls ? "in system calls, or preempted"
                                                : "what the disturbed calls add"});
  table.add_row({"unexplained", signed_duration(split->unexplained_ns()),
                 split->unexplained_ns() < 0 ? "`fitted` is too slow" : ""});
  std::vector<std::string> causes;
  for (const auto& [cause, share] : split->causes)
    causes.push_back(fmt::format("{} {}", name_of(cause), format_percentage(share)));
  return paragraph(
             fmt::format("Production's p99 of {} is made of:", format_duration(split->p99_ns))) +
         table.render(4) +
         (causes.empty()
              ? ""
              : paragraph("Disturbed calls among the slowest 1%: " + join(causes, ", ") + ".")) +
         '\n';
}

// Empty if nothing was counted.
std::string counters_table(const FunctionReplay& function, const ReplayResult& result) {
  const EventCounts production = function.production.counts_per_call();
  std::vector<std::pair<std::string, CounterResult>> columns;
  for (const ScenarioResult& scenario : function.scenarios) {
    if (!scenario.counters.counts.empty()) columns.emplace_back(scenario.name, scenario.counters);
  }
  if (columns.empty()) return "";
  if (!production.empty()) columns.insert(columns.begin(), {"production", {production}});
  Table table("lr");
  const auto add_row = [&](const std::string& label, const auto& cell_of) {
    std::vector<std::string> cells = {label};
    for (const auto& [name, counters] : columns) cells.push_back(cell_of(name, counters));
    table.add_row(cells);
  };
  add_row("counted per call", [](const std::string& name, const CounterResult&) { return name; });
  for (const std::string& event : result.events) {
    add_row(event, [&](const std::string&, const CounterResult& each) {
      return each.counts.contains(event) ? fmt::format("{:.1f}", each.counts.at(event))
                                         : "unavailable";
    });
  }
  if (!columns.back().second.top_down) return table.render() + '\n';
  for (const auto& part : {std::pair{"retiring", &TopDown::retiring},
                           {"bad speculation", &TopDown::bad_speculation},
                           {"front-end bound", &TopDown::front_end},
                           {"back-end bound", &TopDown::back_end}}) {
    add_row(part.first, [&](const std::string&, const CounterResult& each) {
      return each.top_down ? format_percentage((*each.top_down).*part.second) : "unavailable";
    });
  }
  return table.render() + '\n';
}

std::string uncounted_text(const ReplayResult& result) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& [event, reason] : result.uncounted) by_reason[reason].push_back(event);
  std::string text;
  for (const auto& [reason, events] : by_reason) {
    const bool is_all = events.size() > result.events.size();
    text +=
        paragraph(fmt::format("{} unavailable: {}.",
                              is_all ? "Counters and top-down are"
                                     : join(events, ", ") + (events.size() == 1 ? " is" : " are"),
                              reason),
                  0, 0);
  }
  return text;
}

std::string scenario_notes(const ScenarioResult& scenario) {
  std::string text;
  if (scenario.is_part) return text;
  if (scenario.name == "custom") text += paragraph("custom: " + scenario.state + ".");
  if (scenario.left_out > 0) {
    text += paragraph(fmt::format("{} leaves out {}: they {}.", scenario.name,
                                  count_of(scenario.left_out, "call"), scenario.reason));
  } else if (!scenario.reason.empty()) {
    text += paragraph(fmt::format("{} is unavailable: {}.", scenario.name, scenario.reason));
  }
  if (scenario.disturbed > 0) {
    text += paragraph(fmt::format("{} keeps {} that were interrupted on every try.", scenario.name,
                                  count_of(scenario.disturbed, "timing")));
  }
  return text;
}

std::string builds_text(const FunctionReplay& function, const BuildResult& build, bool is_verbose) {
  std::string text = heading(function.production) + build_text(function, build, is_verbose);
  if (function.replayed.timeable() < function.replayed.total())
    text += paragraph("As it was recorded:") +
            statuses_text(function.replayed, function.production) +
            written_memory_text(function.production);
  if (function.fit)
    text += '\n' + paragraph("How well A's replay in `fitted` matches production:") +
            fit_text(*function.fit, fit_target_name(function), is_verbose);
  for (const ScenarioResult& scenario : function.scenarios) text += scenario_notes(scenario);
  for (const std::string& note : function.notes) text += paragraph(note);
  return text;
}

// The reasons to doubt the conclusion. Their details come later.
std::string doubts_text(const FunctionReplay& function) {
  constexpr double kLeastShareTimed = 0.95;
  std::vector<std::string> doubts;
  const StatusTally& calls = function.replayed;
  if (!function.call &&
      static_cast<double>(calls.timeable()) < kLeastShareTimed * static_cast<double>(calls.total()))
    doubts.push_back(fmt::format("only {} of the captured calls could be replayed",
                                 share(calls.timeable(), calls.total())));
  if (function.fit && !function.fit->tail_quantile.empty() && !function.fit->has_good_latencies)
    doubts.push_back(fmt::format("`fitted` does not match {}", fit_target_name(function)));
  if (function.fit && function.fit->profile && !function.fit->profile->is_good())
    doubts.emplace_back("`fitted` spends its time in other code than production does");
  return doubts.empty() ? "" : paragraph("Take care: " + join(doubts, ", and ") + ".");
}

std::string latencies_text(const FunctionReplay& function, const std::vector<Quantile>& quantiles) {
  const FunctionSummary& production = function.production;
  std::vector<LatencyRow> rows = {
      {"production", &production.latency,
       fmt::format("{}, ±{}", count_of(production.latency.count(), "call"),
                   format_duration(production.latency.resolution()))}};
  if (is_explored(production)) rows.clear();
  if (production.user_latency.count() > 0)
    rows.push_back({"  user", &production.user_latency,
                    "the rest, ±" + format_duration(production.user_latency.resolution())});
  if (function.application)
    rows.push_back({"own timing", &*function.application,
                    count_of(function.application->count(), "value") + ", from --fit-to"});
  std::vector<LatencyRow> curves = rows;
  const Distribution& kernel = production.kernel_time;
  if (kernel.count() > 0)
    rows.insert(rows.end() - (function.application ? 1 : 0),
                {"  kernel", &kernel, "recorded, in system calls or preempted"});
  if (function.call) rows = curves = {};
  for (const ScenarioResult& scenario : function.scenarios) {
    const std::string label =
        scenario.is_part ? "  " + scenario.name.substr(scenario.name.find(' ') + 1) : scenario.name;
    rows.push_back({label, &scenario.latency, basis_of(scenario)});
    if (!scenario.is_part) curves.push_back(rows.back());
  }
  return '\n' + percentile_table(rows, quantiles) + '\n' +
         (function.call ? "" : ecdf_chart(curves));
}

std::string function_text(const FunctionReplay& function, const ReplayResult& result,
                          const std::vector<Quantile>& quantiles, bool is_verbose) {
  const FunctionSummary& production = function.production;
  if (function.replayed.total() == 0)
    return heading(production, paragraph("No calls were captured."));
  if (function.build) return builds_text(function, *function.build, is_verbose);

  std::string text =
      heading(production, paragraph(replay_conclusion(function)) + doubts_text(function)) +
      latencies_text(function, quantiles) + counters_table(function, result) +
      tail_split_text(function.tail_split);
  if (function.fit) text += fit_text(*function.fit, fit_target_name(function), is_verbose);
  for (const ScenarioResult& scenario : function.scenarios) text += scenario_notes(scenario);
  for (const std::string& note : function.notes) text += paragraph(note);
  if (function.call ? !production.call(*function.call).system_calls().empty()
                    : production.kernel_time.count() > 0)
    text += paragraph(
        "System calls are played back from the recording, so the scenarios time only user code.");
  text += statuses_text(function.replayed, production);
  if (!function.call) text += written_memory_text(production);
  if (const std::string coverage = coverage_text(function.coverage); !coverage.empty())
    text += paragraph(coverage);
  if (!function.call && function.replayed.timeable() < function.replayed.total() &&
      function.tail_calls > 0) {
    text += paragraph(fmt::format("Left out above production's p99: {} of {}.",
                                  format_count(function.tail_calls_excluded),
                                  count_of(function.tail_calls, "captured call")));
  }
  if (function.calls_with_emulated_syscalls > 0) {
    text += paragraph(
        fmt::format("{} made system calls, which were emulated: the times hold the cost of "
                    "trapping them, not the kernel's work.",
                    count_of(function.calls_with_emulated_syscalls, "call")));
  }
  return text;
}

std::string shared_core_text(const ReplayResult& result) {
  // Noise in detecting a busy sibling thread amounts to a few percent, so small shares are not
  // reported.
  constexpr double kLeastShareTold = 0.2;
  const double share = result.shared_core_share.value_or(0);
  if (share < kLeastShareTold) return "";
  return fmt::format(
      " The core's other thread was running in about {:.0f}% of the timings, which can make a call "
      "twice as slow.",
      100 * share);
}

}  // namespace

const char* fit_target_name(const FunctionReplay& function) {
  if (function.application) return "its own timing";
  if (function.production.user_latency.count() > 0) return "production's user time";
  return function.production.undisturbed_latency.count() > 0 ? "production's undisturbed calls"
                                                             : "production";
}

std::string replay_conclusion(const FunctionReplay& function) {
  const FunctionSummary& production = function.production;
  std::vector<std::string> parts;
  const auto production_ns =
      function.call ? production.call(*function.call).latency_ns : production.latency.quantile(0.5);
  for (const ScenarioResult& scenario : function.scenarios) {
    const Distribution& latency = scenario.latency;
    if (scenario.is_part || latency.count() == 0) continue;
    const double ns = latency.unchecked_quantile(0.5);
    if (!function.call && !latency.has_samples_for(0.5)) continue;
    parts.push_back(fmt::format(
        "{} in `{}`",
        ns < latency.resolution() ? format_unresolved(latency.resolution()) : format_duration(ns),
        scenario.name));
  }
  const std::string subject =
      function.call ? fmt::format("Call {}", *function.call) : "The median call";
  std::string text = parts.empty() ? "Too few calls were timed for a median."
                                   : fmt::format("{} takes {}.", subject, join(parts, ", "));
  if (production_ns)
    text += fmt::format(" In production it took {}.", format_duration(*production_ns));
  return function.tail_verdict ? function.tail_verdict->text + ' ' + text : text;
}

std::string profile_text(const FitResult& fit) {
  if (!fit.profile) {
    return fmt::format(
        "Its state is `{}`. That could not be checked against where production's time falls, "
        "which takes timer samples of the replayed calls: record for longer, or with a larger "
        "--budget.",
        fit.state);
  }
  const ProfileMatch& profile = *fit.profile;
  std::string text = fmt::format(
      "Its state is `{}`, in which the time {} where production's does: the profiles are {:.2f} "
      "apart, and chance alone gives {:.2f} ({}{}).",
      fit.state, profile.is_good() ? "falls" : "does NOT fall", profile.distance, profile.noise,
      count_of(profile.production_samples, "sample"),
      profile.is_unprobed ? "" : ", with the probes in");
  if (profile.unreplayed_share >= 0.1) {
    text += fmt::format(" {} of production's time is in code that no replayed call runs.",
                        format_percentage(profile.unreplayed_share));
  }
  return text;
}

std::string replay_text(const ReplayResult& result, const std::vector<Quantile>& quantiles,
                        bool is_verbose) {
  std::string text = result.gate ? gate_text(*result.gate) + '\n' : "";
  for (const FunctionReplay& function : result.functions)
    text += function_text(function, result, quantiles, is_verbose) + '\n';
  if (!result.binary.empty()) {
    text +=
        paragraph("A: " + (result.baseline.empty() ? "the recorded build" : result.baseline), 0) +
        paragraph("B: " + result.binary, 0);
  }
  if (!result.timer_cost_ns) return text + paragraph("Nothing could be timed.", 0, 0);
  return text + uncounted_text(result) +
         paragraph(fmt::format("Measured on CPU {} of {} ({}) in {}, less {} for the timer. "
                               "Intervals are 95%, across "
                               "those. A cycle is an estimated {:.3f} ns.{}",
                               result.cpu, result.host.name, result.host.cpu_model,
                               count_of(result.runs, "fresh process", "es"),
                               format_duration(*result.timer_cost_ns),
                               result.ns_per_cycle.value_or(0), shared_core_text(result)),
                   0, 0);
}

}  // namespace microflow
