#include <cmath>

#include "view/diff_output.h"
#include "view/json/json_values.h"

namespace microflow {
namespace {

Json test_json(const std::optional<TestResult>& test) {
  return test ? Json{{"statistic", test->statistic}, {"p_value", or_null(test->p_value)}} : Json();
}

Json shape_tests_json(const std::optional<ShapeTests>& tests) {
  if (!tests) return nullptr;
  return {{"kolmogorov_smirnov", test_json(tests->kolmogorov_smirnov)},
          {"anderson_darling", test_json(tests->anderson_darling)},
          {"mann_whitney", test_json(tests->mann_whitney)},
          {"wasserstein_ns", tests->wasserstein_ns}};
}

Json tail_shift_json(const std::optional<TailShift>& tail) {
  if (!tail) return nullptr;
  Json causes = Json::array();
  for (const auto& [cause, a_ns, b_ns, growth, detail] : tail->causes) {
    causes.push_back({{"cause", name_of(cause)},
                      {"detail", detail},
                      {"a_ns", a_ns},
                      {"b_ns", b_ns},
                      {"growth_ci_ns", bounds_json(growth)}});
  }
  return {{"summary", tail->summary},
          {"share_of_calls", tail->share_of_calls},
          {"a_snapshots", tail->a_calls},
          {"b_snapshots", tail->b_calls},
          {"a_unexplained_ns", tail->a_unexplained_ns},
          {"b_unexplained_ns", tail->b_unexplained_ns},
          {"causes", causes}};
}

Json diff_side_json(const DiffSide& side) {
  return {{"values", side.values},
          {"count", side.count},
          {"runs", side.runs},
          {"hosts", side.hosts > 0 ? Json(side.hosts) : Json()}};
}

}  // namespace

Json input_json(const DiffInput& input) {
  return {{"name", input.name},
          {"kind", input.kind},
          {"date", text_or_null(input.date)},
          {"host", text_or_null(input.host)},
          {"cpu", text_or_null(input.cpu)},
          {"build", text_or_null(input.build)},
          {"notes", input.notes}};
}

Json bounds_json(const std::optional<Bounds>& bounds) {
  if (!bounds) return nullptr;
  return {bounds->low, std::isfinite(bounds->high) ? Json(bounds->high) : Json()};
}

Json comparison_json(const Comparison& comparison) {
  Json quantiles = Json::object();
  for (const QuantileComparison& each : comparison.quantiles) {
    quantiles[each.quantile.name] = {{"a_ns", or_null(each.a_ns)},
                                     {"b_ns", or_null(each.b_ns)},
                                     {"ratio", or_null(each.ratio)},
                                     {"ci", bounds_json(each.interval)},
                                     {"joint_ci", bounds_json(each.joint_interval)},
                                     {"verdict", name_of(each.change)},
                                     {"tolerance", each.tolerance},
                                     {"reason", text_or_null(each.obstacle)}};
  }
  return {{"verdict", name_of(comparison.verdict)},
          {"summary", comparison.summary},
          {"needed", text_or_null(comparison.needed)},
          {"describes", comparison.spans_processes ? "builds" : "runs"},
          {"quantiles", quantiles},
          {"tests", shape_tests_json(comparison.tests)}};
}

Json gate_json(const GateResult& gate) {
  Json checks = Json::array();
  for (const GateCheck& check : gate.checks) {
    checks.push_back({{"name", check.comparison},
                      {"quantile", check.quantile},
                      {"limit", check.limit_ratio},
                      {"result", name_of(check.outcome)}});
  }
  return {{"result", name_of(gate.outcome)}, {"reason", gate.reason}, {"checks", checks}};
}

std::string diff_json(const DiffResult& result) {
  Json comparisons = Json::array();
  for (const DiffEntry& entry : result.entries) {
    Json json = {{"name", entry.comparison.name},
                 {"function", entry.function},
                 {"scenario", text_or_null(entry.scenario)},
                 {"value", text_or_null(entry.value)}};
    json.update(comparison_json(entry.comparison));
    json.update({{"a", diff_side_json(entry.a)},
                 {"b", diff_side_json(entry.b)},
                 {"drift", entry.drift},
                 {"tail", tail_shift_json(entry.tail)},
                 {"warnings", entry.warnings}});
    comparisons.push_back(std::move(json));
  }
  Json document = {{"a", input_json(result.a)},
                   {"b", input_json(result.b)},
                   {"min_effect", result.options.min_effect},
                   {"min_delta_ns", result.options.min_delta_ns},
                   {"comparisons", std::move(comparisons)},
                   {"warnings", result.warnings}};
  if (result.gate) document["gate"] = gate_json(*result.gate);
  if (const auto& ranking = result.ranking) {
    Json standing_out = Json::object();
    for (const auto& [value, change] : ranking->standing_out) standing_out[value] = name_of(change);
    document["ranking"] = {{"label", ranking->label},
                           {"judged", ranking->judged},
                           {"unjudged", ranking->unjudged},
                           {"standing_out", standing_out}};
  }
  return json_document(document);
}

}  // namespace microflow
