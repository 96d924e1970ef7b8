
#include "view/arguments.h"
#include "view/build_output.h"
#include "view/diff_output.h"
#include "view/json_document.h"

namespace microflow {
namespace {

constexpr size_t kCallsInJson = 1000;

Json compared_json(const ComparedEffects& effects) {
  Json differences = Json::array();
  for (const ComparedEffects::Difference& each : effects.differences) {
    differences.push_back({{"name", each.name},
                           {"verdict", each.is_ignored ? "ignored"
                                       : each.is_wrong ? "wrong"
                                                       : "undecided"},
                           {"calls", each.calls},
                           {"call_id", each.call},
                           {"detail", each.detail}});
  }
  Json unrun = Json::array();
  for (const auto& [function, instructions, lines] : effects.unrun)
    unrun.push_back({{"function", function}, {"instructions", instructions}, {"lines", lines}});
  return {{"calls", effects.calls},
          {"integer_results", effects.integer_results},
          {"float_results", effects.float_results},
          {"bytes", effects.bytes},
          {"differences", differences},
          {"changed_code_not_run", unrun}};
}

Json layouts_json(const std::optional<ConvertedLayouts>& layouts) {
  if (!layouts) return {};
  Json types = Json::array();
  for (const auto& [name, size] : layouts->sizes)
    types.push_back({{"name", name}, {"a_bytes", size[0]}, {"b_bytes", size[1]}});
  return {{"first_difference", layouts->first_difference},
          {"converted", types},
          {"members_not_compared", layouts->lone_members}};
}

Json prediction_json(const std::optional<BuildPrediction>& prediction) {
  if (!prediction || !prediction->comparison) return {};
  Json states = Json::object();
  for (const ScenarioResult& state : prediction->states) {
    if (!state.comparison) continue;
    states[state.name] = comparison_json(*state.comparison);
    states[state.name]["runs"] = state.runs.size();
  }
  Json json = comparison_json(*prediction->comparison);
  json.update({{"states", states},
               {"states_disagree", !prediction->disagreement.empty()},
               {"misses_production", prediction->misses_production},
               {"is_fitted", prediction->why_wide.empty()}});
  return json;
}

}  // namespace

Json build_json(const FunctionReplay& function, const BuildResult& build) {
  const auto call_json = [&](RowId id, const Json& more) {
    Json json = {{"call_id", id}};
    json.update(call_values_json(function.production.function, function.production.call(id)));
    json.update(more);
    return json;
  };
  Json wrong = Json::array();
  for (const auto& [id, detail] : build.wrong) {
    if (wrong.size() < kCallsInJson) wrong.push_back(call_json(id, {{"detail", detail}}));
  }
  Json slower = Json::array();
  for (const auto& [id, baseline_ns, new_ns] : build.slower) {
    if (slower.size() < kCallsInJson)
      slower.push_back(call_json(id, {{"a_ns", baseline_ns}, {"b_ns", new_ns}}));
  }
  Json excluded = Json::object();
  Json reasons = Json::object();
  for (const auto& [status, count] : build.calls.counts()) {
    if (can_be_timed(status)) continue;
    excluded[name_of(status)] = count;
    reasons[name_of(status)] = build.calls.commonest_detail(status);
  }
  return {{"incompatible", build.incompatibility.empty() ? Json() : Json(build.incompatibility)},
          {"prediction", prediction_json(build.prediction)},
          {"new_verified", build.compared},
          {"new_excluded", excluded},
          {"new_excluded_because", reasons},
          {"new_system_calls", build.with_new_system_calls},
          {"compared", compared_json(build.effects)},
          {"layouts", layouts_json(build.layouts)},
          {"wrong", build.wrong.size()},
          {"wrong_calls", wrong},
          {"slower_calls", slower}};
}

}  // namespace microflow
