#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "view/html/html.h"
#include "view/html/html_arguments.h"
#include "view/html/html_page.h"
#include "view/html/html_recording.h"
#include "view/text/replay_text.h"
#include "view/text/summary_text.h"

namespace microflow {
namespace {

constexpr LineStyle kProductionStyle = {"ink", ""};
constexpr LineStyle kOwnTimingStyle = {"grey", "4 2"};
constexpr size_t kMostPartsDrawn = 8;

// Each scenario has a fixed style, so that it looks the same on every page.
LineStyle scenario_style(const std::string& name) {
  static const std::map<std::string, LineStyle> kStyles = {{"fitted", {"blue", ""}},
                                                           {"recorded-order", {"orange", "7 3"}},
                                                           {"best", {"green", "2 2"}},
                                                           {"adverse", {"red", "9 3 2 3"}}};
  return kStyles.contains(name) ? kStyles.at(name) : LineStyle{"pink", "12 3"};
}

QuantileRow scenario_row(const ScenarioResult& scenario) {
  std::string basis = count_of(scenario.calls, "call");
  if (scenario.left_out > 0) {
    basis +=
        fmt::format("; {} left out: they {}", format_count(scenario.left_out), scenario.reason);
  } else if (!scenario.reason.empty()) {
    basis = "unavailable: " + scenario.reason;
  }
  const Html label = scenario.is_part ? styled("span", "part", scenario.name)
                                      : swatch(scenario_style(scenario.name).hue) + scenario.name;
  return {label, scenario.is_part ? "" : basis, &scenario.latency,
          [&scenario](double fraction) -> std::optional<Bounds> {
            const auto across = scenario.interval(fraction);
            if (!across) return std::nullopt;
            return Bounds{across->first, across->second};
          }};
}

// Each call's median over its repetitions.
CallTimings scenario_timings(const ReplayResult& result, const FunctionReplay& function,
                             const ScenarioResult& scenario) {
  std::map<RowId, std::vector<double>> repeats;
  for (const Call& call : function.production.calls) repeats[call.id];
  for (const Execution& each : result.executions) {
    if (each.scenario == scenario.name && each.latency_ns && repeats.contains(each.call))
      repeats[each.call].push_back(*each.latency_ns);
  }
  CallTimings timings{
      scenario.name, scenario_style(scenario.name), {}, scenario.latency.resolution()};
  for (const auto& [call, values] : repeats) {
    if (!values.empty()) timings.ns[call] = median(values);
  }
  return timings;
}

bool is_judged(const FitResult& fit) { return !fit.tail_quantile.empty(); }

Html replay_warnings(const FunctionReplay& function, const ReplayResult& result) {
  Html warnings;
  const Host& recorded = function.production.run.host;
  if (recorded.cpu_signature != result.host.cpu_signature) {
    warnings += warning_box(fmt::format("Recorded on {} and replayed on {}: times will differ.",
                                        recorded.cpu_model, result.host.cpu_model));
  }
  const StatusTally& tally = function.replayed;
  if (const uint64_t left_out = tally.total() - tally.timeable();
      100 * left_out > tally.total() || function.tail_calls_excluded > 0) {
    std::string text = fmt::format("The scenarios leave out {} of {}", format_count(left_out),
                                   count_of(tally.total(), "captured call"));
    if (function.tail_calls > 0) {
      text += fmt::format(", and {} of the {} above production's p99",
                          format_count(function.tail_calls_excluded),
                          format_count(function.tail_calls));
    }
    warnings += warning_box(text + ". " + coverage_text(function.coverage));
  }
  if (function.calls_with_emulated_syscalls > 0) {
    warnings += warning_box(
        fmt::format("The system calls of {} were emulated, so the kernel's work is not timed.",
                    count_of(function.calls_with_emulated_syscalls, "call")));
  }
  if (function.fit && !function.fit->is_good && is_judged(*function.fit))
    warnings += warning_box(function.fit->has_good_latencies
                                ? profile_text(*function.fit)
                                : "The fit is poor: something other than cache, TLB and branch "
                                  "state sets the latency.");
  return warnings;
}

Html fit_card(const FitResult& fit, const char* target) {
  std::vector<std::vector<Html>> errors = {
      {"on calls held out of the fit", target, "fitted", "off by"}};
  for (const FitResult::Error& error : fit.held_out) {
    errors.push_back({error.quantile, format_duration(error.target_ns),
                      format_duration(error.replayed_ns),
                      fmt::format("{:+.0f}%", 100 * error.relative())});
  }
  std::vector<std::vector<Html>> state = {{"modelled state", "fitted", "fits as well"}};
  for (const FitResult::Aspect& aspect : fit.aspects) {
    state.push_back({aspect.label, fmt::format("{:.0f}%", 100 * aspect.chosen),
                     fmt::format("{:.0f}% to {:.0f}%", 100 * aspect.least, 100 * aspect.most)});
  }
  std::string note = is_judged(fit) ? "" : "Too few calls were held out to judge the fit. ";
  note += profile_text(fit) + ' ';
  if (!fit.constrained_by.empty())
    note += fmt::format("Production's {} chose among the states that fit. ",
                        join(fit.constrained_by, " and "));
  if (fit.tail_unexplained) {
    note += fmt::format("It leaves {:.0f}% of the calls above {}'s {} unexplained.",
                        100 * *fit.tail_unexplained, target, fit.tail_quantile);
  }
  return card("The fit",
              (is_judged(fit) ? grid_table(errors) : Html()) + grid_table(state) + footnote(note));
}

// Returns empty markup if no events were counted.
Html counters_card(const FunctionReplay& function, const ReplayResult& result) {
  const bool has_top_down = std::ranges::any_of(function.scenarios, [](const ScenarioResult& each) {
    return each.counters.top_down.has_value();
  });
  std::vector<std::vector<Html>> rows = {{""}};
  rows[0].insert(rows[0].end(), result.events.begin(), result.events.end());
  if (has_top_down)
    rows[0].insert(rows[0].end(), {"retiring", "bad speculation", "front end", "back end"});
  const auto add_row = [&](const std::string& name, const CounterResult& counted) {
    if (counted.counts.empty()) return;
    std::vector<Html> row = {name};
    for (const std::string& event : result.events) {
      row.emplace_back(counted.counts.contains(event)
                           ? fmt::format("{:.1f}", counted.counts.at(event))
                           : "unavailable");
    }
    if (const auto& slots = counted.top_down) {
      for (const double part :
           {slots->retiring, slots->bad_speculation, slots->front_end, slots->back_end})
        row.emplace_back(format_percentage(part));
    }
    row.resize(rows[0].size(), "unavailable");
    rows.push_back(row);
  };
  if (result.events.empty()) return {};
  add_row("production", {function.production.counts_per_call()});
  for (const ScenarioResult& scenario : function.scenarios)
    add_row(scenario.name, scenario.counters);
  return rows.size() == 1 ? Html() : card("Counted per call", grid_table(rows));
}

Html replay_facts(const FunctionReplay& function, const ReplayResult& result) {
  std::vector<std::pair<Html, Html>> facts = {{"Calls", statuses_fact(function.replayed)}};
  if (result.timer_cost_ns) {
    facts.emplace_back("Measured", fmt::format("on CPU {} of {} ({}) in {}, less {} for the timer",
                                               result.cpu, result.host.name, result.host.cpu_model,
                                               count_of(result.runs, "fresh process", "es"),
                                               format_duration(*result.timer_cost_ns)));
  }
  for (const ScenarioResult& scenario : function.scenarios) {
    if (!scenario.is_part && !scenario.state.empty())
      facts.emplace_back(scenario.name, scenario.state);
  }
  std::map<std::string, std::vector<std::string>> uncounted;
  for (const auto& [event, reason] : result.uncounted) uncounted[reason].push_back(event);
  for (const auto& [reason, events] : uncounted)
    facts.emplace_back("Unavailable", join(events, ", ") + ": " + reason);
  for (const std::string& note : function.notes) facts.emplace_back("Note", note);
  return card("How it was replayed", fact_list(facts));
}

// Draws a curve for each part of a scenario: each step of a sweep, or each value of --set.
Html part_cards(const FunctionReplay& function, const std::string& bands) {
  std::vector<PageCurve> curves;
  for (const ScenarioResult& scenario : function.scenarios) {
    if (scenario.is_part)
      curves.push_back(
          {scenario.name, line_style(curves.size()), curve_of(scenario_row(scenario))});
  }
  return curves.size() < 2 || curves.size() > kMostPartsDrawn ? Html() : curve_cards(curves, bands);
}

Html replay_section(Recording& recording, const FunctionReplay& function,
                    const ReplayResult& result, const std::vector<std::string>& settings,
                    const std::vector<Quantile>& quantiles) {
  const FunctionSummary& production = function.production;
  Html page = element("p", replay_conclusion(function)) + recording_heading(production);
  if (function.replayed.total() == 0) return page + warning_box("No calls were captured.");
  if (!settings.empty())
    page +=
        warning_box("The scenarios have other arguments than production: " + join(settings, "; "));

  std::vector<QuantileRow> rows = {production_row(recording, production)};
  rows[0].label = swatch(kProductionStyle.hue) + "production";
  std::vector<PageCurve> curves = {{"production", kProductionStyle, curve_of(rows[0])}};
  const Distribution& kernel = production.kernel_time;
  if (production.user_latency.count() > 0) {
    rows.push_back({swatch(kOwnTimingStyle.hue) + "production, user", "less its system calls",
                    &production.user_latency});
    if (!function.application)
      curves.push_back({"production, user", kOwnTimingStyle, curve_of(rows.back())});
  }
  if (kernel.count() > 0)
    rows.push_back({"production, kernel", "recorded, in system calls or preempted", &kernel});
  if (function.application) {
    rows.push_back({swatch(kOwnTimingStyle.hue) + "own timing",
                    count_of(function.application->count(), "value") + ", from --fit-to",
                    &*function.application});
    curves.push_back({"own timing", kOwnTimingStyle, curve_of(rows.back())});
  }
  std::vector<CallTimings> timings = {production_timings(production, kProductionStyle)};
  for (const ScenarioResult& scenario : function.scenarios) {
    rows.push_back(scenario_row(scenario));
    if (scenario.is_part) continue;
    curves.push_back({scenario.name, scenario_style(scenario.name), curve_of(rows.back())});
    // With --set, calls ran with other arguments than the recorded ones, so their timings cannot be
    // plotted against those.
    if (settings.empty()) timings.push_back(scenario_timings(result, function, scenario));
  }

  const std::string bands =
      result.runs < 2
          ? "One run gives a scenario no interval."
          : fmt::format("A scenario's are across {} fresh processes, for the captured calls alone.",
                        result.runs);
  const char* target = fit_target_name(function);
  if (function.tail_verdict)
    page += card("Is this call slow by itself?", function.tail_verdict->text);
  return page + replay_warnings(function, result) +
         curve_cards(curves, "Bands are 95% intervals of each quantile. " + bands) +
         card("Quantiles, with 95% intervals",
              quantile_grid(rows, quantiles) +
                  footnote(fmt::format("Production's intervals {}. {}",
                                       production_bands(production), bands))) +
         part_cards(function, "Bands are 95% intervals of each quantile. " + bands) +
         side_by_side(argument_card(production, std::move(timings)) +
                      (function.fit ? fit_card(*function.fit, target) : Html()) +
                      replay_facts(function, result)) +
         counters_card(function, result);
}

}  // namespace

std::string replay_html(Recording& recording, const ReplayResult& result,
                        const std::vector<std::string>& settings,
                        const std::vector<Quantile>& quantiles) {
  std::vector<PageSection> sections;
  sections.reserve(result.functions.size());
  for (const FunctionReplay& function : result.functions) {
    sections.push_back({function.production.function.name,
                        replay_section(recording, function, result, settings, quantiles)});
  }
  return whole_page("replay", sections, replay_text(result, quantiles, true), kPageHoldsArguments);
}

}  // namespace microflow
