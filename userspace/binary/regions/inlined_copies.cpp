#include "binary/regions/inlined_copies.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/units.h"
#include "binary/functions/code_origin.h"

namespace microflow {
namespace {

// More of the caller's instructions than this in a row mean that the call is over.
constexpr int kLongestGap = 32;

// One inlined call in its host function's graph.
class CopyFinder {
 public:
  using Node = FlowGraph::Node;
  using Nodes = FlowGraph::Nodes;
  using NodeSet = FlowGraph::NodeSet;

  CopyFinder(std::shared_ptr<const FlowGraph> graph, const InlinedCall& call)
      : shared_graph_(std::move(graph)), graph_(*shared_graph_), own_(graph_.size()) {
    for (Node node = 0; node < graph_.size(); ++node) {
      const Instruction& instruction = graph_.at(node);
      const auto has_it = [&](CodeRange range) { return range.contains(instruction.address); };
      own_[node] = !instruction.is_padding && instruction.flow != Flow::kReturn &&
                   std::ranges::any_of(call.ranges, has_it);
    }
    const Nodes own = members_of(own_);
    if (own.empty()) return;
    // Clang does not state the entry. But neither does it count hoisted code as the callee's.
    const auto entry = call.entry ? graph_.node_at(*call.entry) : std::nullopt;
    add_copy(entry.value_or(own.front()));
    for (const Node node : own) {
      if (!related_[node] && 2 * own_count(body_from(node)) >= own_count(bodies_.front()))
        add_copy(node);
    }
  }

  size_t size() const { return starts_.size(); }

  RegionExtent extent(size_t index) const {
    if (2 * own_count(covered()) < own_count(own_))
      fail("the compiler has scattered most of its instructions among the caller's");
    const NodeSet& body = bodies_[index];
    RegionExtent extent{shared_graph_, starts_[index]};
    for (const Node node : members_of(body)) {
      if (graph_.leaves(node)) fail("it ends in a tail call, at {:#x}", graph_.at(node).address);
      for (const Node next : graph_.successors(node)) {
        if (next < starts_[index] && own_[next] && !is_loop_around(next, starts_[index]))
          fail("it goes on at {:#x}, in code that it shares", graph_.at(next).address);
        if (next == starts_[index]) extent.start = start_of_own_loop(index);
        if (const Node end = past_jumps(next, body); !body[next] && !extent.stops_at(end))
          extent.ends.push_back(end);
      }
    }
    if (extent.ends.empty()) fail("it never returns");
    if (extent.stops_at(extent.start)) fail("{}", kJoined);
    return extent;
  }

  std::vector<std::string> notes(size_t index) const {
    const NodeSet& body = bodies_[index];
    const NodeSet all = covered();
    size_t callers = 0;
    Nodes side_entries;
    for (const Node node : members_of(body)) {
      callers += own_[node] || graph_.at(node).is_padding ? 0 : 1;
      const auto is_outside = [&](Node from) { return !all[from] && !graph_.at(from).is_call(); };
      if (node != starts_[index] && std::ranges::any_of(graph_.predecessors(node), is_outside))
        side_entries.push_back(node);
    }
    std::vector<std::string> notes;
    if (const size_t outside = own_count(own_) - own_count(all); outside + callers > 0) {
      notes.push_back(fmt::format(
          "The compiler has moved work across its ends: it leaves out {} of the function's {}, and "
          "includes {} of the caller's.",
          outside, count_of(own_count(own_), "instruction"), callers));
    }
    const NodeSet entered = graph_.reached_from(
        side_entries, [&](Node, Node to) { return body[to] && to != starts_[index]; });
    if (2 * own_count(entered) > own_count(body)) {
      notes.push_back(fmt::format(
          "Its code can also be entered at {:#x}. Calls that come that way are not timed.",
          graph_.at(side_entries.front()).address));
    }
    return notes;
  }

 private:
  static constexpr const char* kJoined = "the compiler has joined its end to its next start";

  size_t own_count(const NodeSet& nodes) const {
    return std::ranges::count_if(members_of(nodes), [&](Node node) { return own_[node]; });
  }

  NodeSet covered() const {
    NodeSet all(graph_.size());
    for (const NodeSet& body : bodies_) {
      for (const Node node : members_of(body)) all[node] = true;
    }
    return all;
  }

  // The headers of the loops around `start` all have lower numbers, so this never passes one.
  NodeSet body_from(Node start) const {
    // For each node that is reached, the fewest of the caller's instructions in a row up to it.
    std::map<Node, int> gaps = {{start, 0}};
    Nodes own = {start};
    for (Nodes pending = {start}; !pending.empty();) {
      const Node node = pending.back();
      pending.pop_back();
      for (const Node next : graph_.successors(node)) {
        const Instruction& instruction = graph_.at(next);
        const int gap = own_[next] ? 0 : gaps[node] + 1;
        const bool is_callers_work = !own_[next] && (instruction.is_call() || instruction.is_slow);
        if (next <= start || is_callers_work || gap > kLongestGap) continue;
        if (const auto known = gaps.find(next); known != gaps.end() && known->second <= gap)
          continue;
        gaps[next] = gap;
        pending.push_back(next);
        if (own_[next]) own.push_back(next);
      }
    }
    return graph_.leading_to(own, [&](Node from, Node) { return gaps.contains(from); });
  }

  // Code that comes neither before nor after a known start may be another copy of the call.
  void add_copy(Node start) {
    const auto is_forward = [](Node from, Node to) { return from < to; };
    starts_.push_back(start);
    bodies_.push_back(body_from(start));
    related_.resize(graph_.size());
    for (const NodeSet& nodes :
         {graph_.reached_from({start}, is_forward), graph_.leading_to({start}, is_forward)}) {
      for (const Node node : members_of(nodes)) related_[node] = true;
    }
  }

  bool is_loop_around(Node header, Node node) const {
    return !graph_.reached_from({0}, [&](Node, Node to) { return to != header; })[node];
  }

  Node start_of_own_loop(size_t index) const {
    const auto is_in_body = [&](Node node) { return bodies_[index][node]; };
    if (!std::ranges::all_of(loop_at(graph_, starts_[index]), is_in_body)) fail("{}", kJoined);
    return start_before_loop(graph_, starts_[index]);
  }

  // Paths often end in jumps to one place, which then needs only one probe.
  Node past_jumps(Node end, const NodeSet& body) const {
    for (int step = 0; step < kLongestGap && graph_.successors(end).size() == 1; ++step) {
      const Node next = graph_.successors(end).front();
      if (body[next] || (graph_.at(end).flow != Flow::kJump && !graph_.at(end).is_padding)) break;
      end = next;
    }
    return end;
  }

  std::shared_ptr<const FlowGraph> shared_graph_;
  const FlowGraph& graph_;
  NodeSet own_;  // the instructions that came from the inlined function
  NodeSet related_;
  Nodes starts_;
  std::vector<NodeSet> bodies_;
};

}  // namespace

InlinedCopies find_inlined_copies(const std::shared_ptr<const Object>& object,
                                  const std::vector<InlinedCall>& calls, const std::string& name) {
  InlinedCopies copies;
  CodeOrigins origins(*object);
  std::shared_ptr<const FlowGraph> graph;
  for (const InlinedCall& call : calls) {
    const uint64_t inside = call.ranges.front().start;
    const std::string position = CodeOrigins::place_of_call(call.die).position();
    const std::string host = origins.frames_at(inside).front().function;
    try {
      const auto has_it = [&](CodeRange range) { return range.contains(inside); };
      if (!graph || std::ranges::none_of(graph->ranges(), has_it))
        graph = std::make_shared<const FlowGraph>(*object, inside);
      const CopyFinder finder(graph, call);
      for (size_t index = 0; index < finder.size(); ++index) {
        FoundFunction copy{.object = object,
                           .name = fmt::format("{} inlined in {}", name, host),
                           .notes = finder.notes(index),
                           .extent = finder.extent(index),
                           .copy_of = name};
        copy.symbol.address = graph->at(copy.extent->start).address;
        if (!position.empty())
          copy.notes.insert(copy.notes.begin(), fmt::format("The call is at {}.", position));
        copies.timed.push_back(std::move(copy));
      }
    } catch (const Error& error) {
      copies.refusals.push_back(fmt::format(
          "in {}{}, {}", host, position.empty() ? "" : " at " + position, error.what()));
    }
  }
  return copies;
}

}  // namespace microflow
