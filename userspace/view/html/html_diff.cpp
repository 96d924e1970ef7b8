#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "view/diff_output.h"
#include "view/html/html.h"
#include "view/html/html_curves.h"
#include "view/html/html_page.h"
#include "view/html/html_tails.h"
#include "view/json_document.h"

namespace microflow {
namespace {

const char* change_hue(Change change) {
  switch (change) {
    case Change::kSlower: return "red";
    case Change::kFaster: return "green";
    case Change::kMixed: return "pink";
    case Change::kSame: return "ink";
    default: return "grey";
  }
}

Html change_label(Change change) { return swatch(change_hue(change)) + name_of(change); }

std::string change_range(const std::optional<Bounds>& bounds) {
  return bounds ? format_interval(*bounds) : "no interval";
}

std::string side_value(std::optional<double> ns) { return ns ? format_fine_duration(*ns) : "–"; }

Html verdict_card(const std::string& hue, const std::string& title, const Html& grounds) {
  return styled("div", "card verdict hue-" + hue, element("h2", title) + grounds);
}

Html comparison_verdict(const DiffEntry& entry) {
  const Comparison& comparison = entry.comparison;
  static const std::map<Change, std::string> kTitles = {
      {Change::kSlower, "B is slower"},
      {Change::kFaster, "B is faster"},
      {Change::kMixed, "B is mixed: slower in part, and faster in part"},
      {Change::kSame, "B is the same as A"},
      {Change::kInconclusive, "Inconclusive"}};
  Html grounds = element("p", comparison.summary);
  if (!comparison.needed.empty()) grounds += element("p", "Needed: " + comparison.needed + ".");
  if (!entry.scope.empty()) grounds += footnote(entry.scope);
  return verdict_card(change_hue(comparison.verdict), kTitles.at(comparison.verdict), grounds);
}

Html quantile_verdict(const QuantileComparison& each) {
  if (!each.interval) return {};
  const std::string limit = fmt::format("tolerance {:.3g}%", 100 * each.tolerance);
  return change_label(each.change) +
         (each.change == Change::kSame ? element("small", limit) : Html());
}

Html comparison_grid(const DiffEntry& entry) {
  std::vector<std::vector<Html>> rows = {{"", "A", "B", "change", "95% interval", ""}};
  for (const QuantileComparison& each : entry.comparison.quantiles) {
    rows.push_back({each.quantile.name + element("small", each.obstacle), side_value(each.a_ns),
                    side_value(each.b_ns), each.ratio ? format_ratio(*each.ratio) : "–",
                    each.ratio || each.interval ? change_range(each.interval) : "–",
                    quantile_verdict(each)});
  }
  return card("Quantiles", grid_table(rows) + footnote(fmt::format("A: {}, {}. B: {}, {}.",
                                                                   entry.a.basis, entry.a.values,
                                                                   entry.b.basis, entry.b.values)));
}

Html ratio_card(const Comparison& comparison, const ComparisonOptions& options) {
  Json rows = Json::array();
  for (const QuantileComparison& each : comparison.quantiles) {
    if (!each.ratio || !(*each.ratio > 0) || !std::isfinite(*each.ratio)) continue;
    const auto& bounds = each.joint_interval;
    const bool is_bounded = bounds && bounds->low > 0 && std::isfinite(bounds->high);
    const std::vector<std::string> lines = {
        fmt::format("{} to {}: {}", side_value(each.a_ns), side_value(each.b_ns),
                    format_ratio(*each.ratio)),
        "alone: " + change_range(each.interval), "with all the others: " + change_range(bounds),
        name_of(each.change)};
    rows.push_back({{"name", each.quantile.name},
                    {"hue", change_hue(each.change)},
                    {"ratio", *each.ratio},
                    {"low", is_bounded ? Json(bounds->low) : Json()},
                    {"high", is_bounded ? Json(bounds->high) : Json()},
                    {"lines", lines}});
  }
  if (rows.empty()) return {};
  return chart_card(
      "Change by quantile", "ratios", {{"rows", rows}, {"least_effect", options.min_effect}},
      fmt::format(
          "The bars are wider than the table's intervals, so that all hold together 95% of "
          "the time; a hollow dot's is unbounded. The shaded ±{:g}% is too little to count.",
          100 * options.min_effect));
}

std::string signed_duration(double ns) {
  return (ns < 0 ? "-" : "+") + format_duration(std::abs(ns));
}

Html tail_shift_card(const TailShift& shift) {
  std::vector<std::vector<Html>> rows = {
      {"mean time in a call", "A", "B", "change", "95% interval"}};
  for (const auto& [cause, a_ns, b_ns, growth, detail] : shift.causes) {
    const bool is_bounded = growth && std::isfinite(growth->low) && std::isfinite(growth->high);
    rows.push_back({swatch(hue_of(cause)) + name_of(cause) + element("small", detail),
                    format_duration(a_ns), format_duration(b_ns), signed_duration(b_ns - a_ns),
                    is_bounded
                        ? signed_duration(growth->low) + " to " + signed_duration(growth->high)
                        : "no interval"});
  }
  if (shift.a_unexplained_ns > 0 || shift.b_unexplained_ns > 0) {
    rows.push_back({"no snapshot" + element("small", "may be of any cause"),
                    format_duration(shift.a_unexplained_ns),
                    format_duration(shift.b_unexplained_ns), "", ""});
  }
  return card(
      "Where the slowest calls' time went",
      element("p", shift.summary) + grid_table(rows) +
          footnote(fmt::format("In the slowest {} of calls, A has {} and B {}.",
                               format_percentage(shift.share_of_calls),
                               count_of(shift.a_calls, "snapshot"), format_count(shift.b_calls))));
}

Html shape_card(const ShapeTests& tests) {
  std::vector<std::pair<Html, Html>> facts;
  const auto add = [&](const char* name, const std::optional<TestResult>& test) {
    if (!test) return;
    std::string text = fmt::format("{:.4g}", test->statistic);
    if (const auto p = test->p_value)
      text += *p < 0.001 ? ", p < 0.001" : fmt::format(", p = {:.2g}", *p);
    facts.emplace_back(name, text);
  };
  add("Kolmogorov-Smirnov", tests.kolmogorov_smirnov);
  add("Anderson-Darling", tests.anderson_darling);
  add("Mann-Whitney", tests.mann_whitney);
  facts.emplace_back("Wasserstein distance", format_fine_duration(tests.wasserstein_ns));
  return card(
      "The whole distributions",
      fact_list(facts) + footnote("These describe a change. The verdict rests on the quantiles."));
}

Html warning_boxes(const std::vector<std::string>& warnings) {
  Html boxes;
  for (const std::string& warning : warnings) boxes += warning_box(warning);
  return boxes;
}

Html entry_cards(const DiffEntry& entry, const ComparisonOptions& options) {
  const Comparison& comparison = entry.comparison;
  std::string bands =
      "Bands are 95% intervals of each side's own quantiles. Their overlap is not the test of a "
      "change.";
  if (entry.a.values == "buckets" || entry.b.values == "buckets")
    bands += " For buckets, a line follows their upper edges.";
  return side_by_side(comparison_grid(entry) + ratio_card(comparison, options)) +
         curve_cards({{"A", line_style(0), entry.a.curve}, {"B", line_style(1), entry.b.curve}},
                     bands) +
         side_by_side((entry.tail ? tail_shift_card(*entry.tail) : Html()) +
                      (comparison.tests ? shape_card(*comparison.tests) : Html()));
}

Html input_card(const char* side, const LineStyle& style, const DiffInput& input) {
  std::vector<std::string> parts = {input.kind, input.date, input.host, input.cpu,
                                    input.build.empty() ? "" : "build " + input.build};
  std::erase(parts, "");
  Html notes;
  for (const std::string& note : input.notes) notes += element("small", note);
  return styled("div", "card",
                element("h2", swatch(style.hue) + side + ": " + input.name) +
                    element("small", join(parts, " · ")) + notes);
}

Html gate_card(const GateResult& gate) {
  const char* hue = gate.outcome == GateOutcome::kPass   ? "green"
                    : gate.outcome == GateOutcome::kFail ? "red"
                                                         : "grey";
  return verdict_card(hue, fmt::format("Gate: {}", name_of(gate.outcome)),
                      element("p", gate.reason + "."));
}

Html verdicts_card(const DiffResult& result) {
  std::vector<std::vector<Html>> rows = {{""}};
  for (const Quantile& quantile : result.options.quantiles) rows[0].emplace_back(quantile.name);
  rows[0].emplace_back("verdict");
  for (const DiffEntry& entry : result.entries) {
    std::vector<Html>& row = rows.emplace_back(1, entry.comparison.name);
    for (const QuantileComparison& each : entry.comparison.quantiles) {
      row.push_back(each.ratio
                        ? format_ratio(*each.ratio) + element("small", change_range(each.interval))
                        : "–");
    }
    row.push_back(change_label(entry.comparison.verdict));
  }
  return card("Changes, with 95% intervals", grid_table(rows));
}

}  // namespace

std::string diff_html(const DiffResult& result) {
  const Html gate =
      (result.gate ? gate_card(*result.gate) : Html()) +
      (result.ranking ? styled("div", "card", element("p", ranking_text(*result.ranking)))
                      : Html());
  const Html inputs =
      warning_boxes(result.warnings) + side_by_side(input_card("A", line_style(0), result.a) +
                                                    input_card("B", line_style(1), result.b));
  const bool is_single = result.entries.size() == 1;
  std::vector<PageSection> sections;
  if (!is_single) sections.push_back({"B against A", gate + verdicts_card(result) + inputs});
  for (const DiffEntry& entry : result.entries) {
    sections.push_back(
        {entry.comparison.name, (is_single ? gate : Html()) + comparison_verdict(entry) +
                                    warning_boxes(entry.warnings) + (is_single ? inputs : Html()) +
                                    entry_cards(entry, result.options)});
  }
  return whole_page("diff", sections, diff_text(result, true),
                    "The page names files, hosts and functions.");
}

}  // namespace microflow
