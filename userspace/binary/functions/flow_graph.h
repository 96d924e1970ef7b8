// The control flow of one function, with an instruction at each node.
//
// It follows direct jumps, also into the function's cold parts, and the jump tables of `switch`
// statements. It knows nothing of exceptions, so their handlers are unreachable.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "binary/elf/object.h"

namespace microflow {

class FlowGraph {
 public:
  // Nodes are numbered in reverse postorder, from 0 at the function's entry. So an edge leads to a
  // higher number unless it closes a loop. Unreachable instructions have no node.
  using Node = uint32_t;
  using Nodes = std::vector<Node>;
  using NodeSet = std::vector<bool>;
  using EdgeFilter = std::function<bool(Node from, Node to)>;

  // For the function that has code at `address`. Fails if that does not decode cleanly.
  FlowGraph(const Object& object, uint64_t address);

  size_t size() const { return code_.size(); }
  const Instruction& at(Node node) const { return code_[node]; }
  std::optional<Node> node_at(uint64_t address) const;
  const Nodes& successors(Node node) const { return successors_[node]; }
  const Nodes& predecessors(Node node) const { return predecessors_[node]; }
  // The function's own range comes first, and then its cold parts.
  const std::vector<CodeRange>& ranges() const { return ranges_; }

  // Whether it can leave the function by a return or a tail call.
  bool leaves(Node node) const;
  // The node after this one, if the first does not branch and nothing else leads to the second.
  std::optional<Node> next_in_block(Node node) const;
  std::optional<Node> previous_in_block(Node node) const;

  // The nodes that `from` lead to, themselves included, along the edges that `follows` accepts.
  NodeSet reached_from(const Nodes& from, const EdgeFilter& follows) const;
  // The same against the edges' direction. `follows` still gets each edge's source first.
  NodeSet leading_to(const Nodes& to, const EdgeFilter& follows) const;

 private:
  void build(const std::function<Instruction(uint64_t)>& decode_at,
             const std::function<std::vector<uint64_t>(const Instruction&)>& targets_of);
  // Returns whether it has added any.
  bool find_false_returns(std::set<uint64_t>& last_calls) const;

  std::vector<CodeRange> ranges_;
  std::vector<Instruction> code_;
  std::vector<std::pair<uint64_t, Node>> by_address_;
  std::vector<Nodes> successors_;
  std::vector<Nodes> predecessors_;
};

FlowGraph::Nodes members_of(const FlowGraph::NodeSet& set);

}  // namespace microflow
