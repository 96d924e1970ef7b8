#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "view/diff_output.h"
#include "view/table.h"

namespace microflow {
namespace {

std::string diff_input_text(const char* side, const DiffInput& input) {
  std::string line = fmt::format("{}  {}: {}", side, input.name, input.kind);
  if (!input.build.empty()) line += " of " + input.build;
  if (!input.host.empty()) line += ", on " + input.host;
  if (!input.cpu.empty()) line += " (" + input.cpu + ")";
  if (!input.date.empty()) line += ", " + input.date;
  return paragraph(line, 0, 3) +
         (input.notes.empty() ? "" : paragraph(join(input.notes, " "), 3, 3));
}

std::string duration_or_dash(const std::optional<double>& ns) {
  return ns ? format_fine_duration(*ns) : "-";
}

std::string test_in_words(const char* name, const TestResult& test, int decimals) {
  std::string text = fmt::format("{} {:.{}f}", name, test.statistic, decimals);
  if (!test.p_value) return text;
  return text +
         (*test.p_value < 0.001 ? " (p < 0.001)" : fmt::format(" (p = {:.2g})", *test.p_value));
}

std::string shape_tests_text(const ShapeTests& tests) {
  std::vector<std::string> parts = {
      test_in_words("Kolmogorov-Smirnov", tests.kolmogorov_smirnov, 3)};
  if (tests.anderson_darling)
    parts.push_back(test_in_words("Anderson-Darling", *tests.anderson_darling, 1));
  if (tests.mann_whitney) parts.push_back(test_in_words("Mann-Whitney", *tests.mann_whitney, 1));
  parts.push_back("Wasserstein " + format_fine_duration(tests.wasserstein_ns));
  return paragraph(join(parts, ", ") + ".");
}

std::string tail_shift_text(const TailShift& tail) {
  const auto signed_duration = [](double ns) { return (ns > 0 ? "+" : "") + format_duration(ns); };
  Table table("lrrll");
  table.add_row({"mean time", "A", "B", "95% interval of growth"});
  for (const auto& [cause, a_ns, b_ns, growth, detail] : tail.causes) {
    table.add_row(
        {name_of(cause), format_duration(a_ns), format_duration(b_ns),
         growth ? signed_duration(growth->low) + " to " + signed_duration(growth->high) : "-",
         detail});
  }
  if (tail.a_unexplained_ns > 0 || tail.b_unexplained_ns > 0) {
    table.add_row({"no snapshot", format_duration(tail.a_unexplained_ns),
                   format_duration(tail.b_unexplained_ns), "", "may be of any cause"});
  }
  return '\n' +
         paragraph(fmt::format("{} A has {} there, and B {}.", tail.summary,
                               count_of(tail.a_calls, "snapshot"), format_count(tail.b_calls))) +
         table.render();
}

std::string diff_entry_text(const DiffEntry& entry, bool is_verbose) {
  const Comparison& comparison = entry.comparison;
  std::string text =
      paragraph(fmt::format("{}: {}", comparison.name, name_of(comparison.verdict)), 0) +
      comparison_text(comparison, is_verbose);
  std::string basis = entry.a.basis == entry.b.basis
                          ? fmt::format("Each side has {}.", entry.a.basis)
                          : fmt::format("A has {}, and B {}.", entry.a.basis, entry.b.basis);
  if (!entry.scope.empty()) basis += ' ' + entry.scope;
  if (entry.drift > 0) {
    basis += fmt::format(
        " The intervals allow for {:.0f}% of drift between the replays; --drift changes that.",
        100 * entry.drift);
  }
  return text + paragraph(basis) + (entry.tail ? tail_shift_text(*entry.tail) : "");
}

}  // namespace

std::string format_fine_duration(double ns) {
  return ns > 0 && ns < 99.95 && ns != std::round(ns) ? fmt::format("{:.3g} ns", ns)
                                                      : format_duration(ns);
}

std::string format_unresolved(double resolution_ns) {
  return "<" + format_duration(std::max(std::ceil(resolution_ns), 1.0));
}

std::string comparison_text(const Comparison& comparison, bool is_verbose) {
  Table table("lrrrl");
  table.add_row({"", "A", "B", "change", "95% interval"});
  std::string previous_obstacle;
  for (const QuantileComparison& each : comparison.quantiles) {
    const bool repeats = std::exchange(previous_obstacle, each.obstacle) == each.obstacle;
    if (repeats && each.is_out_of_reach && !each.a_ns && !each.b_ns) continue;
    const std::string interval = each.interval ? format_interval(*each.interval) : "-";
    std::string remark = each.interval ? name_of(each.change) : "";
    if (!each.obstacle.empty()) remark += (remark.empty() ? "" : "; ") + each.obstacle;
    table.add_row({each.quantile.name, duration_or_dash(each.a_ns), duration_or_dash(each.b_ns),
                   each.ratio ? format_ratio(*each.ratio) : "-", interval, remark});
  }
  const std::string needed = comparison.needed.empty() ? "" : " Needed: " + comparison.needed + ".";
  return paragraph(comparison.summary + needed) + '\n' + table.render() + '\n' +
         (comparison.tests && is_verbose ? shape_tests_text(*comparison.tests) : "");
}

std::string gate_text(const GateResult& gate) {
  return paragraph(fmt::format("Gate: {}: {}.", name_of(gate.outcome), gate.reason), 0, 2);
}

std::string ranking_text(const DiffRanking& ranking) {
  constexpr size_t kMostNamed = 10;
  std::vector<std::string> names;
  for (const auto& [value, change] : ranking.standing_out) {
    if (names.size() < kMostNamed) names.push_back(fmt::format("{} ({})", value, name_of(change)));
  }
  const size_t count = ranking.standing_out.size();
  std::string text =
      fmt::format("Of {} of `{}`, ", count_of(ranking.judged, "value"), ranking.label);
  text += count == 0 ? "none stands out from the rest. The nearest to being slower is shown."
                     : fmt::format("{} stand{} out from the rest: {}{}.", format_count(count),
                                   count == 1 ? "s" : "", join(names, ", "),
                                   count > kMostNamed ? " and more" : "");
  if (ranking.unjudged > 0) {
    text += fmt::format(" {} more had too few calls, or calls too short to measure.",
                        format_count(ranking.unjudged));
  }
  return text;
}

std::string diff_text(const DiffResult& result, bool is_verbose) {
  std::string text = result.gate ? gate_text(*result.gate) + '\n' : "";
  if (result.ranking) {
    text += paragraph(ranking_text(*result.ranking), 0, 2) + '\n';
  } else if (result.entries.size() > 1) {
    std::map<Change, uint64_t> verdicts;
    for (const DiffEntry& entry : result.entries) ++verdicts[entry.comparison.verdict];
    std::vector<std::string> parts;
    parts.reserve(verdicts.size());
    for (const auto& [verdict, count] : verdicts)
      parts.push_back(fmt::format("{} {}", count, name_of(verdict)));
    text += paragraph(
                fmt::format("In all: {}. Together they have at most a 5% chance of a false alarm.",
                            join(parts, ", ")),
                0) +
            '\n';
  }
  constexpr size_t kMostRanked = 10;
  const size_t shown = result.ranking && !is_verbose ? kMostRanked : SIZE_MAX;
  for (size_t index = 0; index < std::min(result.entries.size(), shown); ++index)
    text += diff_entry_text(result.entries[index], is_verbose) + '\n';
  if (result.entries.size() > shown)
    text +=
        paragraph(fmt::format("--verbose shows {} more.", result.entries.size() - shown), 0) + '\n';
  return text + diff_input_text("A", result.a) + diff_input_text("B", result.b);
}

std::vector<std::string> diff_warnings(const DiffResult& result) {
  std::vector<std::string> warnings = result.warnings;
  for (const DiffEntry& entry : result.entries) {
    for (const std::string& warning : entry.warnings) {
      const std::string line = fmt::format("{}: {}", entry.function, warning);
      if (std::ranges::count(warnings, line) == 0) warnings.push_back(line);
    }
  }
  // Error messages may contain line breaks, but these warnings hold untrusted text, so theirs are
  // escaped.
  for (std::string& warning : warnings) warning = printable(warning);
  return warnings;
}

}  // namespace microflow
