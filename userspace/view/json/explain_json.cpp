#include <cmath>

#include "view/explain_answer.h"
#include "view/explain_output.h"
#include "view/json/json_values.h"

namespace microflow {
namespace {

Json split_json(const CycleSplit& cycles) {
  return {{"computing", cycles.computing},
          {"stalled", cycles.stalled},
          {"flushed", cycles.flushed},
          {"drained", cycles.drained}};
}

Json site_json(const ExplainedInstruction& instruction) {
  return {{"address", instruction.address.hex()},
          {"text", instruction.text},
          {"source", text_or_null(instruction.source())},
          {"label", instruction.label},
          {"function", instruction.frames.back().function},
          {"variable", text_or_null(instruction.variable)}};
}

Json joined_json(Json first, const Json& second) {
  first.update(second);
  return first;
}

Json gains_json(double predicted, const std::optional<MeasuredGain>& measured) {
  return {{"predicted_gain", predicted},
          {"measured_gain", measured ? Json(measured->value) : Json()},
          {"measured_gain_ci", measured ? or_null(measured->interval) : Json()}};
}

Json instructions_json(const ExplainResult& result) {
  Json all = Json::array();
  for (const ExplainedInstruction& each : result.instructions) {
    if (each.executions == 0) continue;
    Json frames = Json::array();
    for (const SourceFrame& frame : each.frames) {
      frames.push_back({{"function", frame.function},
                        {"file", text_or_null(frame.file)},
                        {"line", frame.file.empty() ? Json() : Json(frame.line)}});
    }
    all.push_back(joined_json(site_json(each), {{"cycles", each.cycles.total()},
                                                {"states", split_json(each.cycles)},
                                                {"executions", each.executions},
                                                {"cache_misses", each.cache_misses},
                                                {"tlb_misses", each.tlb_misses},
                                                {"mispredictions", each.mispredictions},
                                                {"frames", frames}}));
  }
  return all;
}

Json causes_json(const ExplainResult& result) {
  Json all = Json::array();
  for (const RankedCause& cause : result.causes) {
    Json& json = all.emplace_back(
        joined_json({{"kind", cause.kind}}, site_json(result.instructions[cause.instruction])));
    json.update(gains_json(cause.predicted_gain, cause.measured_gain));
    json["description"] = cause.what;
    json["delays"] =
        cause.delayed
            ? joined_json(site_json(result.instructions[cause.delayed->instruction]),
                          {{"iterations_later", or_null(cause.delayed->iterations_later)}})
            : Json();
    json["experiment"] = cause.measured_gain ? Json(cause.experiment) : Json();
    json["why_unmeasured"] = cause.measured_gain ? Json() : Json(cause.experiment);
  }
  return all;
}

Json stalls_json(const ExplainResult& result) {
  Json all = Json::array();
  for (const RootedStall& stall : result.stalls) {
    const Json root = joined_json(site_json(result.instructions[stall.root]),
                                  {{"kind", stall.kind},
                                   {"wait", stall.wait},
                                   {"resource", text_or_null(stall.resource)},
                                   {"share", stall.share},
                                   {"iterations_earlier", or_null(stall.iterations_earlier)}});
    all.push_back(joined_json(site_json(result.instructions[stall.instruction]),
                              {{"cycles", stall.cycles}, {"root", root}}));
  }
  return all;
}

Json contrast_json(const ExplainResult& result) {
  if (!result.contrast) return nullptr;
  const auto side = [](const CallContrast::Side& each) -> Json {
    return {{"calls", each.calls},
            {"instructions", each.instructions},
            {"cycles", {{"model", each.model_cycles}, {"measured", each.measured_cycles}}}};
  };
  const auto line_side = [](const CallContrast::LineSide& each) -> Json {
    return {{"cycles", each.cycles},
            {"instructions", each.instructions},
            {"cache_misses", each.cache_misses},
            {"tlb_misses", each.tlb_misses},
            {"mispredictions", each.mispredictions}};
  };
  Json lines = Json::array();
  for (const auto& [line, slow, typical] : result.contrast->lines) {
    lines.push_back({{"place", result.lines[line].place},
                     {"slow", line_side(slow)},
                     {"typical", line_side(typical)}});
  }
  return {{"slow", side(result.contrast->slow)},
          {"typical", side(result.contrast->typical)},
          {"lines", lines}};
}

Json explained_calls_json(const ExplainResult& result) {
  Json all = Json::array();
  for (const ExplainedCall& call : result.calls) {
    if (call.weight == 0) continue;
    const bool is_resolved = call.measured_cycles * result.ns_per_cycle >= result.resolution_ns;
    all.push_back({{"call_id", call.id},
                   {"weight", call.weight},
                   {"instructions", call.instructions},
                   {"modelled_instructions", call.modelled_instructions},
                   {"cycles",
                    {{"model", call.model_cycles},
                     {"measured", is_resolved ? Json(call.measured_cycles) : Json()}}},
                   {"production_latency_ns", nanoseconds(call.production_ns)}});
  }
  return all;
}

Json roll_ups_json(const ExplainResult& result) {
  Json json = {{"states", split_json(result.cycles)},
               {"top_down", top_down_json(result.top_down)},
               {"critical_path", Json::array()},
               {"functions", Json::array()},
               {"lines", Json::array()}};
  for (const auto& [wait, kind, cycles] : result.critical_path)
    json["critical_path"].push_back({{"wait", wait}, {"kind", kind}, {"cycles", cycles}});
  for (const auto& [name, cycles] : result.functions)
    json["functions"].push_back(
        {{"name", name}, {"cycles", cycles.total()}, {"states", split_json(cycles)}});
  for (const ExplainedLine& line : result.lines) {
    if (line.frame.file.empty() || line.cycles.total() == 0) continue;
    json["lines"].push_back({{"source", line.place},
                             {"file", line.frame.file},
                             {"line", line.frame.line},
                             {"cycles", line.cycles.total()},
                             {"states", split_json(line.cycles)}});
  }
  return json;
}

}  // namespace

std::string explain_json(const ExplainResult& result, const std::vector<Quantile>& quantiles) {
  Json experiments = Json::array();
  for (const auto& [change, predicted, measured] : result.experiments)
    experiments.push_back(joined_json({{"change", change}}, gains_json(predicted, measured)));
  const auto latency = [&](double ExplainedCall::*cycles) {
    return latency_json(explained_latency(result, cycles), quantiles);
  };
  Json json = {
      {"function", result.function},
      {"scenario", result.scenario},
      {"state", result.state},
      {"answer", join(answer_sentences(result), " ")},
      {"warnings", result.warnings},
      {"notes", result.notes},
      {"core", result.core},
      {"estimated_ns_per_cycle", result.ns_per_cycle},
      {"runs", result.runs},
      {"shared_core", result.was_core_shared},
      {"excluded", excluded_json(result.checked)},
      {"cycles", {{"model", result.cycles.total()}, {"measured", or_null(result.measured_cycles)}}},
      {"model_error", or_null(result.model_error)},
      {"latency_ns",
       {{"model", latency(&ExplainedCall::model_cycles)},
        {"measured", latency(&ExplainedCall::measured_cycles)},
        {"production", latency_json(result.production, quantiles)}}},
      {"causes", causes_json(result)},
      {"experiments", experiments},
      {"stalls", stalls_json(result)},
      {"slow_and_typical", contrast_json(result)}};
  json.update(roll_ups_json(result));
  json["instructions"] = instructions_json(result);
  json["calls"] = explained_calls_json(result);
  return json_document(json);
}

}  // namespace microflow
