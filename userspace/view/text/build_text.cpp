#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "view/arguments.h"
#include "view/build_output.h"
#include "view/diff_output.h"
#include "view/table.h"
#include "view/text/summary_text.h"

namespace microflow {
namespace {

constexpr size_t kCallsListed = 10;

std::string more_than_listed(size_t count) {
  return count > kCallsListed
             ? paragraph(fmt::format("and {} more", format_count(count - kCallsListed)), 4)
             : "";
}

std::string wrong_calls_text(const FunctionSummary& production, const BuildResult& build) {
  if (build.wrong.empty()) return "";
  std::string text = paragraph(
      fmt::format("WRONG: B does not do what A does in {}.", count_of(build.wrong.size(), "call")));
  for (const auto& [id, detail] :
       std::span(build.wrong).first(std::min(build.wrong.size(), kCallsListed))) {
    text += paragraph(
                fmt::format("call {}: {}", id, call_text(production.function, production.call(id))),
                4, 6) +
            paragraph("B: " + detail, 6, 8);
  }
  return text + more_than_listed(build.wrong.size()) + '\n';
}

std::string differences_text(const ComparedEffects& effects) {
  std::vector<const ComparedEffects::Difference*> listed;
  std::vector<std::string> ignored;
  for (const ComparedEffects::Difference& difference : effects.differences) {
    difference.is_ignored ? ignored.push_back(difference.name) : listed.push_back(&difference);
  }
  std::string text;
  if (!listed.empty())
    text = paragraph("The builds differ in these. --ignore-writes NAME accepts one on purpose.");
  for (const auto* difference : std::span(listed).first(std::min(listed.size(), kCallsListed))) {
    text += paragraph(
        fmt::format("{}: {}, in {}. In call {}, B {}.", difference->name,
                    difference->is_wrong ? "wrong" : "undecided",
                    count_of(difference->calls, "call"), difference->call, difference->detail),
        4, 6);
  }
  text += more_than_listed(listed.size());
  if (!ignored.empty())
    text += paragraph("Differences accepted by --ignore-writes: " + join(ignored, ", ") + ".");
  return text.empty() ? text : text + '\n';
}

std::string compared_text(const FunctionSummary& production, const ComparedEffects& effects) {
  if (effects.calls == 0) return "";
  std::vector<std::string> parts;
  if (effects.integer_results > 0)
    parts.push_back(count_of(effects.integer_results, "integer result"));
  if (effects.float_results > 0)
    parts.push_back(count_of(effects.float_results, "floating-point result"));
  parts.push_back(effects.bytes == 0
                      ? "no long-lived memory, since neither build writes any"
                      : fmt::format("all {} of long-lived memory that either build writes",
                                    format_bytes(effects.bytes)));
  return paragraph(fmt::format(
      "Compared in {}: {}. Allocators' own lists, freed memory and padding are left out{}.",
      count_of(effects.calls, "call"), join(parts, ", "),
      production.function.signature
          ? ""
          : ", and without debug information so is a result in rdx or xmm1"));
}

std::string layouts_text(const std::optional<ConvertedLayouts>& layouts) {
  if (!layouts) return "";
  if (layouts->sizes.empty()) {
    return paragraph(
        fmt::format("B lays out some data differently ({}), but no class that the calls use.",
                    layouts->first_difference));
  }
  std::vector<std::string> types;
  for (const auto& [name, size] : layouts->sizes)
    types.push_back(
        fmt::format("{} ({} to {} bytes)", name, format_count(size[0]), format_count(size[1])));
  std::ranges::stable_sort(types, {}, &std::string::size);
  if (types.size() > kCallsListed) {
    const size_t more = types.size() - kCallsListed;
    types.resize(kCallsListed);
    types.push_back(fmt::format("and {} more", more));
  }
  std::string text = fmt::format(
      "B lays out its data differently, so the memory was converted, and compared member by "
      "member: {}.",
      join(types, ", "));
  if (!layouts->lone_members.empty()) {
    text += fmt::format(" Not compared, since only one build has them: {}.",
                        join({layouts->lone_members.begin(), layouts->lone_members.end()}, ", "));
  }
  return paragraph(text);
}

std::string unrun_text(const ComparedEffects& effects) {
  constexpr size_t kLinesListed = 6;
  if (effects.calls == 0) return "";
  if (effects.unrun.empty()) return paragraph("The calls ran all of the changed code.");
  std::string text = paragraph("No captured call ran this changed code, so it is untested:");
  for (const ComparedEffects::Unrun& code :
       std::span(effects.unrun).first(std::min(effects.unrun.size(), kCallsListed))) {
    std::vector<std::string> lines = code.lines;
    if (lines.size() > kLinesListed) {
      lines.resize(kLinesListed);
      lines.emplace_back("...");
    }
    text += paragraph(
        fmt::format("{}: {}{}{}", code.function, count_of(code.instructions, "instruction"),
                    lines.empty() ? "" : " at ", join(lines, ", ")),
        4, 6);
  }
  return text + more_than_listed(effects.unrun.size());
}

std::string slower_calls_text(const FunctionSummary& production, const BuildResult& build) {
  if (build.slower.empty()) return "";
  Table table("rrrl");
  table.add_row({"call", "A", "B", "arguments and result"});
  for (const auto& [id, baseline_ns, new_ns] :
       std::span(build.slower).first(std::min(build.slower.size(), kCallsListed))) {
    table.add_row({std::to_string(id), format_duration(std::max(baseline_ns, 0.0)),
                   format_duration(new_ns), call_text(production.function, production.call(id))});
  }
  return paragraph(fmt::format("Over 20% slower in {}, run after run: {}.", build.slower_in,
                               count_of(build.slower.size(), "call"))) +
         table.render(4) + more_than_listed(build.slower.size()) + '\n';
}

std::string prediction_text(const std::optional<BuildPrediction>& prediction) {
  if (!prediction || !prediction->comparison) return "";
  Comparison comparison = *prediction->comparison;
  comparison.summary = fmt::format("Prediction for production: {}. {}", name_of(comparison.verdict),
                                   comparison.summary);
  std::vector<std::string> names;
  for (const ScenarioResult& state : prediction->states) names.push_back('`' + state.name + '`');
  std::string text = comparison_text(comparison, false);
  if (!prediction->why_wide.empty()) {
    text += paragraph(fmt::format(
        "Production's state is not known, since {}. So the intervals cover {}, and the change is "
        "that of the first.",
        prediction->why_wide, join(names, ", ")));
  } else if (names.size() > 1) {
    text +=
        paragraph(fmt::format("The intervals cover each state that matches production: {}. The "
                              "change is that of the first.",
                              join(names, ", ")));
  }
  if (prediction->misses_production) {
    text += paragraph(
        "Do not rely on it: in none of those states is A's median within a factor of two of "
        "production's, so something that replay lacks sets the latency.");
  }
  if (!prediction->disagreement.empty()) {
    text += paragraph(fmt::format("The states disagree: {}. What would settle it is {}.",
                                  prediction->disagreement, prediction->remedy));
  }
  if (prediction->ran_out_of_time)
    text += paragraph("More runs might decide the gate, but its time is up: raise --gate-time.");
  return text + '\n';
}

}  // namespace

std::string build_text(const FunctionReplay& function, const BuildResult& build, bool is_verbose) {
  if (!build.incompatibility.empty()) return paragraph(build.incompatibility + ".");
  std::string text = "\n" + wrong_calls_text(function.production, build) +
                     differences_text(build.effects) + prediction_text(build.prediction);
  for (const ScenarioResult& scenario : function.scenarios) {
    if (!scenario.comparison) continue;
    Comparison comparison = *scenario.comparison;
    comparison.summary =
        fmt::format("{}: {}. {}", scenario.name, name_of(comparison.verdict), comparison.summary);
    text += comparison_text(comparison, is_verbose);
  }
  text += slower_calls_text(function.production, build);
  text += paragraph(fmt::format("{} of {} verified in both builds.", format_count(build.compared),
                                count_of(function.replayed.total(), "captured call")));
  for (const auto& [status, count] : build.calls.counts()) {
    if (status == Status::kVerified) continue;
    text += paragraph(
        fmt::format("{} {}, {}: {}", format_count(count), name_of(status),
                    can_be_timed(status) ? "timed" : "left out", build.calls.reasons(status)),
        4, 6);
  }
  if (const std::string coverage = coverage_text(function.coverage); !coverage.empty())
    text += paragraph(coverage);
  if (build.with_new_system_calls > 0)
    text += paragraph(
        fmt::format("In {}, B makes other system calls than A. Their cost is not in these times.",
                    count_of(build.with_new_system_calls, "call")));
  return text + layouts_text(build.layouts) + compared_text(function.production, build.effects) +
         unrun_text(build.effects);
}

}  // namespace microflow
