#include <fmt/format.h>

#include "base/text.h"
#include "view/arguments.h"
#include "view/explore_output.h"
#include "view/json_document.h"

namespace microflow {
namespace {

Json explored_path_json(const ExploredPath& path, size_t number) {
  Json incomplete = Json::object();
  const auto by_name = [&](const std::vector<Value>& values) {
    Json object = Json::object();
    for (const Value& value : values)
      object[value.name] = value_json(value, value.name, incomplete);
    return object;
  };
  Json buffers = Json::object();
  for (const auto& [name, bytes] : path.buffers)
    buffers[name] = fmt::format("{:02x}", fmt::join(bytes, ""));
  Json memory = Json::array();
  for (const MemoryUse& use : path.memory)
    memory.push_back(
        {{"name", use.name}, {"bytes_read", use.bytes_read}, {"bytes_written", use.bytes_written}});
  Json json = {{"path", number},
               {"args", by_name(path.arguments)},
               {"globals", by_name(path.globals)},
               {"buffers", buffers},
               {"return", path.result ? value_json(*path.result, "return", incomplete) : Json()},
               {"status", name_of(path.verdict.status)},
               {"detail", path.verdict.detail},
               {"condition", path.conditions.empty() ? "true" : join(path.conditions, " && ")},
               {"conditions_left_out", path.conditions_left_out},
               {"lines", path.lines},
               {"memory", memory},
               {"cut", path.is_cut},
               {"instructions", or_null(path.instruction_count)},
               {"latency_ns", or_null(path.latency_ns)},
               {"production_calls", or_null(path.production_calls)},
               {"seed", path.is_seed},
               {"call_id", or_null(path.call)}};
  json["incomplete"] = incomplete;
  return json;
}

}  // namespace

std::string explore_json(const ExploreResult& result) {
  Json paths = Json::array();
  for (const ExploredPath& path : result.paths)
    paths.push_back(explored_path_json(path, paths.size() + 1));
  Json missed = Json::array();
  for (const MissedEdge& edge : result.missed_edges) {
    missed.push_back({{"from", Address(edge.from).hex()},
                      {"to", Address(edge.to).hex()},
                      {"source", edge.place},
                      {"text", edge.instruction},
                      {"taken", edge.is_taken},
                      {"reason", edge.reason}});
  }
  const SearchCounts& counts = result.counts;
  return json_document({{"function", result.function},
                        {"complete", result.gaps.empty()},
                        {"gaps", result.gaps},
                        {"approximated_instructions", result.approximated_instructions},
                        {"inputs", result.inputs},
                        {"recorded_calls", or_null(result.recorded_calls)},
                        {"edges",
                         {{"reached", result.edges_reached},
                          {"total", result.edges_reached + missed.size()},
                          {"missed", missed}}},
                        {"search",
                         {{"duration_ns", result.search_ns},
                          {"paths", counts.paths},
                          {"runs", counts.runs},
                          {"solved", counts.solved},
                          {"left_predicted_path", counts.left_prediction},
                          {"queries", counts.queries},
                          {"cached_queries", counts.cached_queries},
                          {"z3_queries", counts.z3_queries}}},
                        {"timer_resolution_ns", or_null(result.resolution_ns)},
                        {"paths", paths}});
}

}  // namespace microflow
