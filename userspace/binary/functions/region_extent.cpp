#include "binary/functions/region_extent.h"

#include <algorithm>

#include "base/error.h"

namespace microflow {

bool RegionExtent::stops_at(FlowGraph::Node node) const {
  return std::ranges::count(ends, node) + std::ranges::count(escapes, node) > 0;
}

FlowGraph::NodeSet RegionExtent::body() const {
  return graph->reached_from({start},
                             [&](FlowGraph::Node, FlowGraph::Node to) { return !stops_at(to); });
}

RegisterMask RegionExtent::inputs() const {
  RegisterMask arguments = 0;
  for (const Register reg : kArgumentRegisters) arguments |= mask_of(reg);
  // For each node, the registers that may still be as the pass found them.
  std::vector<RegisterMask> intact(graph->size());
  intact[start] = static_cast<RegisterMask>(~mask_of(kRsp));
  RegisterMask read = 0;
  for (FlowGraph::Nodes pending = {start}; !pending.empty();) {
    const FlowGraph::Node node = pending.back();
    pending.pop_back();
    const Instruction& instruction = graph->at(node);
    const bool is_call = instruction.is_call();
    read |= intact[node] & (instruction.reads | (is_call ? arguments : 0));
    const RegisterMask after =
        intact[node] & ~instruction.writes & (is_call ? kCalleeSavedRegisters : 0xffff);
    for (const FlowGraph::Node next : graph->successors(node)) {
      if (stops_at(next) || (after & ~intact[next]) == 0) continue;
      intact[next] |= after;
      pending.push_back(next);
    }
  }
  return read;
}

FlowGraph::Nodes loop_at(const FlowGraph& graph, FlowGraph::Node header) {
  const auto is_later = [&](FlowGraph::Node node) { return node >= header; };
  if (std::ranges::none_of(graph.predecessors(header), is_later)) return {};
  return members_of(graph.leading_to(
      {header}, [&](FlowGraph::Node from, FlowGraph::Node) { return is_later(from); }));
}

FlowGraph::Node start_before_loop(const FlowGraph& graph, FlowGraph::Node header) {
  FlowGraph::Nodes before = graph.predecessors(header);
  std::erase_if(before, [&](FlowGraph::Node node) { return node >= header; });
  if (before.size() != 1 || graph.successors(before.front()).size() != 1 ||
      graph.at(before.front()).is_call()) {
    fail("it begins with a loop, at {:#x}, and no instruction runs only on the way into that loop",
         graph.at(header).address);
  }
  return before.front();
}

}  // namespace microflow
