#include "record/profile/function_sites.h"

#include <algorithm>

namespace microflow {
namespace {

// The function's own instructions, with its cold parts and the functions that it tail-calls.
std::vector<CodeRange> own_code_of(const FunctionPlan& plan) {
  std::vector<CodeRange> ranges;
  if (const auto& extent = plan.found.extent) {
    for (const FlowGraph::Node node : members_of(extent->body()))
      ranges.push_back({extent->graph->at(node).address, extent->graph->at(node).next()});
    return ranges;
  }
  std::vector<PlannedProbe> probes = plan.exits;
  probes.push_back(plan.enter);
  for (const PlannedProbe& probe : probes) {
    if (const auto range = plan.found.object->range_holding(probe.instruction.address))
      ranges.push_back(*range);
  }
  return ranges;
}

}  // namespace

FunctionSites::FunctionSites(const std::vector<FunctionPlan>& plans) : plans_(plans) {
  std::ranges::transform(plans, std::back_inserter(own_code_), own_code_of);
}

const std::vector<size_t>& FunctionSites::functions_at(const CodeSite& site) {
  const auto [functions, is_new] = known_.try_emplace(&site);
  for (size_t index = 0; is_new && site.object && index < plans_.size(); ++index) {
    if (&plans_[index].found.object->file() == &site.object->file() &&
        std::ranges::any_of(own_code_[index],
                            [&](CodeRange each) { return each.contains(site.address); }))
      functions->second.push_back(index);
  }
  return functions->second;
}

std::map<size_t, size_t> FunctionSites::find_in(const std::vector<const CodeSite*>& stack) {
  std::map<size_t, size_t> positions;
  for (size_t position = 0; position < stack.size(); ++position) {
    for (const size_t function : functions_at(*stack[position]))
      positions.try_emplace(function, position);
  }
  return positions;
}

}  // namespace microflow
