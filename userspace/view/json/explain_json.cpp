#include <cmath>
#include <utility>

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

Json sample_share_json(const ExplainResult& result, double samples) {
  return result.samples ? Json(samples / static_cast<double>(result.samples->count)) : Json();
}

Json misprediction_json(const MispredictionCost& cost) {
  return {{"direct", cost.direct},
          {"hidden", cost.hidden()},
          {"lost_overlap", cost.lost_overlap},
          {"wrong_path", cost.wrong_path}};
}

Json wrong_paths_json(const WrongPathTotals& paths) {
  return {{"count", paths.count},
          {"cost", misprediction_json(paths.cost)},
          {"wrong_path",
           {{"instructions", paths.instructions},
            {"loads", paths.loads},
            {"stores", paths.stores},
            {"lines", paths.lines},
            {"useful_lines", paths.useful_lines},
            {"evicted_lines", paths.evicted_lines},
            {"code_lines", paths.code_lines},
            {"page_walks", paths.page_walks},
            {"overwritten_returns", paths.overwritten_returns}}}};
}

Json structs_json(const ExplainResult& result) {
  Json all = Json::array();
  for (const StructUse& use : result.structs) {
    Json members = Json::array();
    for (const auto& [name, offset, size, accesses] : use.members)
      members.push_back(
          {{"name", name}, {"offset", offset}, {"size", size}, {"accesses", accesses}});
    all.push_back({{"name", use.name},
                   {"size", use.size},
                   {"touched_size", use.touched_size()},
                   {"lines", use.lines},
                   {"used_share", use.used_bytes / use.lines / kLineSize},
                   {"cycles", use.cycles},
                   {"members", members}});
  }
  return all;
}

Json shift_json(const BuildShift& shift) {
  const auto both = [](const auto& sides) {
    return Json{{"before", sides[0]}, {"after", sides[1]}};
  };
  const auto kinds_json = [&](const std::vector<BuildShift::Kind>& kinds) {
    Json all = Json::array();
    for (const auto& [kind, cycles] : kinds)
      all.push_back({{"kind", kind}, {"cycles", both(cycles)}});
    return all;
  };
  Json lines = Json::array();
  for (const BuildShift::Line& line : shift.lines) {
    if (line.kinds.empty()) continue;
    lines.push_back(
        {{"source", both(std::array{text_or_null(line.places[0]), text_or_null(line.places[1])})},
         {"code_changed", line.has_other_code},
         {"cycles", both(line.cycles)},
         {"causes", kinds_json(line.kinds)}});
  }
  Json json = {{"binary", shift.binary}, {"cycles", both(shift.model_cycles)}};
  json.update(gains_json(1 - shift.model_cycles[1] / shift.model_cycles[0], shift.measured_gain));
  return joined_json(json, {{"lines", lines}, {"causes", kinds_json(shift.kinds)}});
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
    all.push_back(joined_json(
        site_json(each), {{"cycles", each.cycles.total()},
                          {"states", split_json(each.cycles)},
                          {"executions", each.executions},
                          {"cache_misses", each.cache_misses},
                          {"tlb_misses", each.tlb_misses},
                          {"mispredictions", each.mispredictions},
                          {"production_share", sample_share_json(result, each.samples)},
                          {"uncorrected_share", sample_share_json(result, each.landed_samples)},
                          {"own_source", text_or_null(result.lines[each.line].frame.position())},
                          {"frames", frames}}));
  }
  return all;
}

Json causes_json(const ExplainResult& result, const std::vector<RankedCause>& causes) {
  Json all = Json::array();
  for (const RankedCause& cause : causes) {
    Json& json = all.emplace_back(
        joined_json({{"kind", cause.kind}}, site_json(result.instructions[cause.instruction])));
    json.update(gains_json(cause.predicted_gain, cause.measured_gain));
    const SourceFrame& own = result.lines[cause.line].frame;
    json["instruction_source"] = std::exchange(json["source"], text_or_null(own.position()));
    json["function"] = own.function;
    json["library_call"] = text_or_null(cause.library_call);
    json["struct"] = text_or_null(cause.struct_name);
    json["gain"] = cause.gain();
    json["measured_bound"] = or_null(cause.measured_bound);
    json["misprediction"] = cause.misprediction ? misprediction_json(*cause.misprediction) : Json();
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
                             {"production_share", sample_share_json(result, line.samples)},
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
      {"change", result.shift ? shift_json(*result.shift) : Json()},
      {"causes", causes_json(result, result.causes)},
      {"contradicted", causes_json(result, result.contradicted)},
      {"structs", structs_json(result)},
      {"mispredictions", wrong_paths_json(result.wrong_paths)},
      {"production_samples", result.samples ? Json{{"count", result.samples->count},
                                                   {"elsewhere", result.samples->elsewhere},
                                                   {"unprobed", result.samples->is_unprobed}}
                                            : Json()},
      {"experiments", experiments},
      {"stalls", stalls_json(result)},
      {"slow_and_typical", contrast_json(result)}};
  for (const auto& [name, value] : result.parameters) json["core_parameters"][name] = value;
  json.update(roll_ups_json(result));
  json["instructions"] = instructions_json(result);
  json["calls"] = explained_calls_json(result);
  return json_document(json);
}

}  // namespace microflow
