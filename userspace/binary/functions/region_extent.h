// The instructions of a region: a part of a function that is timed as if it were a call.
//
// A pass through it begins when its start is about to run, and is over when one of its ends is. An
// inlined copy of a function is a region too.
#pragma once

#include <memory>

#include "binary/functions/flow_graph.h"

namespace microflow {

struct RegionExtent {
  std::shared_ptr<const FlowGraph> graph;
  FlowGraph::Node start = 0;
  FlowGraph::Nodes ends;
  // A pass that comes to one of these can no longer reach an end, and is not timed.
  FlowGraph::Nodes escapes;

  // Whether it is an end or an escape.
  bool stops_at(FlowGraph::Node node) const;
  // The instructions that a pass can run.
  FlowGraph::NodeSet body() const;
  // The general registers that a pass may read before it writes them, apart from rsp.
  RegisterMask inputs() const;
};

// The nodes of the loop that begins at `header`. There are none if no loop does.
FlowGraph::Nodes loop_at(const FlowGraph& graph, FlowGraph::Node header);

// A pass must run its start only once. So where a region begins with a loop, it starts one
// instruction earlier. Fails if no single instruction leads into the loop.
FlowGraph::Node start_before_loop(const FlowGraph& graph, FlowGraph::Node header);

}  // namespace microflow
