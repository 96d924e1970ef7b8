#include "binary/functions/flow_graph.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "binary/functions/function_exits.h"
#include "binary/x86/memory_operands.h"

namespace microflow {
namespace {

constexpr std::string_view kColdSuffix = ".cold";

// For the start of a cold part, returns the range of the function that it belongs to.
std::optional<CodeRange> owner_of_cold_part(const Object& object, uint64_t start) {
  for (const FunctionSymbol& part : object.symbols_at(start)) {
    const size_t suffix = part.name.find(kColdSuffix);
    if (suffix == std::string::npos) continue;
    // Static functions can share a name, so the owner is the one that jumps here.
    for (const FunctionSymbol& symbol : object.symbols()) {
      if (symbol.name != std::string_view(part.name).substr(0, suffix)) continue;
      const auto range = object.range_holding(symbol.address);
      const auto code = range ? object.decode_range(*range) : std::nullopt;
      const auto jumps_here = [&](const Instruction& each) {
        return each.has_target() && each.target - start < part.size;
      };
      if (code && std::ranges::any_of(*code, jumps_here)) return range;
    }
  }
  return std::nullopt;
}

template <typename Word>
std::optional<Word> constant_at(const ElfFile& file, uint64_t address) {
  for (const Segment& segment : file.segments()) {
    if (address - segment.address < segment.file_size)
      return load<Word>(file.bytes(), segment.file_offset + (address - segment.address));
  }
  return std::nullopt;
}

// All of a function's instructions, reachable or not, and where each can go next.
class FunctionCode {
 public:
  FunctionCode(const Object& object, CodeRange own) : object_(object) {
    add_range(own);
    for (size_t index = 0; index < ranges_.size(); ++index) add_cold_parts(ranges_[index]);
  }

  const std::vector<CodeRange>& ranges() const { return ranges_; }
  const Instruction& at(uint64_t address) const { return code_.at(address); }

  std::vector<uint64_t> successors(const Instruction& instruction) const {
    if (instruction.flow == Flow::kIndirectJump) return indirect_targets(instruction);
    std::vector<uint64_t> next;
    if (instruction.has_target() && !instruction.is_call())
      next.push_back(instruction_holding(instruction.target).value_or(instruction.target));
    if (instruction.falls_through() && !never_returns(instruction))
      next.push_back(instruction.next());
    std::erase_if(next, [&](uint64_t address) { return !code_.contains(address); });
    return next;
  }

 private:
  // glibc jumps into the middle of an instruction, to skip its `lock` prefix.
  std::optional<uint64_t> instruction_holding(uint64_t address) const {
    auto found = code_.upper_bound(address);
    if (found == code_.begin() || (--found)->second.next() <= address) return std::nullopt;
    return found->first;
  }

  void add_range(CodeRange range) {
    const auto code = decode_trusted(object_, range);
    if (!code) fail("the code at {:#x} does not decode cleanly", range.start);
    ranges_.push_back(range);
    for (const Instruction& instruction : *code) {
      code_.emplace(instruction.address, instruction);
      if (instruction.loads_address) loaded_.insert(*instruction.loads_address);
    }
  }

  void add_cold_parts(CodeRange from) {
    for (uint64_t address = from.start; address < from.end; address = at(address).next()) {
      const Instruction& jump = at(address);
      if (!jump.has_target() || jump.is_call() || instruction_holding(jump.target)) continue;
      // A tail call needs an empty frame.
      const auto range = object_.range_holding(jump.target);
      if (range && !code_.contains(range->start) && !is_linkage_stub(object_, jump.target) &&
          (!object_.unwind_table().frame_is_empty(address).value_or(true) ||
           owner_of_cold_part(object_, range->start)))
        add_range(*range);
    }
  }

  // After a call that does not return, the compiler may put any other block. That may also show in
  // the other block's having another frame.
  bool never_returns(const Instruction& call) const {
    if (!call.is_call()) return false;
    if (call.has_target()) {
      const auto [known, is_new] = dead_ends_.try_emplace(call.target);
      if (is_new) known->second = is_known_not_to_return(object_, call.target);
      if (known->second) return true;
    }
    const auto before = object_.unwind_table().frame_rule(call.address);
    const auto after = object_.unwind_table().frame_rule(call.next());
    return before && after &&
           (before->is_from_rbp != after->is_from_rbp ||
            before->caller_stack_offset != after->caller_stack_offset);
  }

  // A table's length is not stated, so it is read for as long as its entries make sense.
  template <typename Entry>
  void read_table(uint64_t table, uint64_t base, std::set<uint64_t>& targets) const {
    for (uint64_t address = table; address == table || !loaded_.contains(address);
         address += sizeof(Entry)) {
      const auto entry = constant_at<Entry>(object_.file(), address);
      if (!entry) return;
      // A case that cannot happen may point to the function's end.
      if (base + *entry == ranges_.front().end) continue;
      if (!code_.contains(base + *entry)) return;
      targets.insert(base + *entry);
    }
  }

  // Position-independent code has offsets from the table's address, which a `lea` has loaded.
  void read_relative_tables(const Instruction& jump, Register base,
                            std::set<uint64_t>& targets) const {
    const auto loads_base = [&](const Instruction& each) {
      return each.loads_address && each.writes == mask_of(base);
    };
    for (auto each = code_.find(jump.address);
         each != code_.begin() && (--each)->second.flow == Flow::kNext;) {
      if (const auto table = each->second.loads_address; loads_base(each->second))
        return read_table<int32_t>(*table, *table, targets);
    }
    // The `lea` has been moved out of a loop.
    for (const auto& [address, each] : code_) {
      if (loads_base(each)) read_table<int32_t>(*each.loads_address, *each.loads_address, targets);
    }
  }

  std::vector<uint64_t> indirect_targets(const Instruction& jump) const {
    std::set<uint64_t> targets;
    for (auto each = code_.find(jump.address); targets.empty();) {
      for (const MemoryOperand& operand :
           memory_operands(object_.file().code_from(each->first), each->first)) {
        if (operand.index && !operand.base && operand.scale == sizeof(uint64_t))
          read_table<uint64_t>(operand.displacement, 0, targets);
        if (operand.index && operand.base && operand.scale == sizeof(int32_t))
          read_relative_tables(jump, *operand.base, targets);
      }
      if (each == code_.begin() || (--each)->second.flow != Flow::kNext) break;
    }
    if (!targets.empty() || object_.unwind_table().frame_is_empty(jump.address).value_or(true))
      return {targets.begin(), targets.end()};
    // A computed goto. It may lead to any block that is not fallen into.
    bool is_fallen_into = true;
    for (const auto& [address, each] : code_) {
      if (each.is_padding) continue;
      if (!std::exchange(is_fallen_into, each.falls_through())) targets.insert(address);
    }
    return {targets.begin(), targets.end()};
  }

  const Object& object_;
  std::vector<CodeRange> ranges_;
  std::map<uint64_t, Instruction> code_;
  std::set<uint64_t> loaded_;                   // by `lea`
  mutable std::map<uint64_t, bool> dead_ends_;  // by callee
};

FlowGraph::NodeSet search(const std::vector<FlowGraph::Nodes>& edges, FlowGraph::Nodes pending,
                          const FlowGraph::EdgeFilter& follows) {
  FlowGraph::NodeSet found(edges.size());
  for (const FlowGraph::Node node : pending) found[node] = true;
  while (!pending.empty()) {
    const FlowGraph::Node node = pending.back();
    pending.pop_back();
    for (const FlowGraph::Node next : edges[node]) {
      if (found[next] || !follows(node, next)) continue;
      found[next] = true;
      pending.push_back(next);
    }
  }
  return found;
}

}  // namespace

FlowGraph::FlowGraph(const Object& object, uint64_t address) {
  const auto range = object.range_holding(address);
  if (!range) fail("{:#x} is in no function of {}", address, object.file().path());
  const FunctionCode function(object, owner_of_cold_part(object, range->start).value_or(*range));
  ranges_ = function.ranges();

  std::set<uint64_t> last_calls;
  do {
    build([&](uint64_t each) { return function.at(each); },
          [&](const Instruction& each) {
            return last_calls.contains(each.address) ? std::vector<uint64_t>()
                                                     : function.successors(each);
          });
  } while (find_false_returns(last_calls));
}

void FlowGraph::build(const std::function<Instruction(uint64_t)>& decode_at,
                      const std::function<std::vector<uint64_t>(const Instruction&)>& targets_of) {
  code_.clear();
  std::map<uint64_t, std::vector<uint64_t>> edges;
  std::vector<std::pair<uint64_t, size_t>> path;
  const auto visit = [&](uint64_t next) {
    if (edges.contains(next)) return;
    edges[next] = targets_of(decode_at(next));
    path.emplace_back(next, 0);
  };
  for (visit(ranges_.front().start); !path.empty();) {
    const auto [current, taken] = path.back();
    if (taken < edges[current].size()) {
      ++path.back().second;
      visit(edges[current][taken]);
    } else {
      code_.push_back(decode_at(current));
      path.pop_back();
    }
  }
  std::ranges::reverse(code_);
  by_address_.clear();
  for (Node node = 0; node < size(); ++node) by_address_.emplace_back(at(node).address, node);
  std::ranges::sort(by_address_);
  successors_.assign(size(), {});
  predecessors_.assign(size(), {});
  for (Node node = 0; node < size(); ++node) {
    for (const uint64_t next : edges[at(node).address])
      predecessors_[successors_[node].emplace_back(node_at(next).value())].push_back(node);
  }
}

// Not every call that never returns is known. If the block after one is in the middle of a loop, it
// would pass for the loop's header. A real header is on every path into its loop.
bool FlowGraph::find_false_returns(std::set<uint64_t>& last_calls) const {
  const size_t known = last_calls.size();
  for (Node call = 0; call < size(); ++call) {
    if (!at(call).is_call() || successors(call).empty()) continue;
    Node block = successors(call).front();
    while (at(block).is_padding && !successors(block).empty()) block = successors(block).front();
    const auto is_later = [&](Node node) { return node >= block; };
    if (block < call || std::ranges::none_of(predecessors(block), is_later)) continue;
    const NodeSet around = reached_from({0}, [&](Node, Node to) { return to != block; });
    const auto is_around = [&](Node node) { return node > block && around[node]; };
    if (std::ranges::any_of(predecessors(block), is_around)) last_calls.insert(at(call).address);
  }
  return last_calls.size() > known;
}

std::optional<FlowGraph::Node> FlowGraph::node_at(uint64_t address) const {
  const auto found = std::ranges::lower_bound(by_address_, std::pair(address, Node{0}));
  if (found == by_address_.end() || found->first != address) return std::nullopt;
  return found->second;
}

bool FlowGraph::leaves(Node node) const {
  switch (at(node).flow) {
    case Flow::kReturn: return true;
    case Flow::kIndirectJump: return successors(node).empty();
    case Flow::kJump:
    case Flow::kConditionalJump: return !node_at(at(node).target);
    default: return false;
  }
}

std::optional<FlowGraph::Node> FlowGraph::next_in_block(Node node) const {
  if (at(node).flow != Flow::kNext || successors(node).empty()) return std::nullopt;
  const Node next = successors(node).front();
  return predecessors(next).size() == 1 ? std::optional(next) : std::nullopt;
}

std::optional<FlowGraph::Node> FlowGraph::previous_in_block(Node node) const {
  if (node == 0 || next_in_block(predecessors(node).front()) != node) return std::nullopt;
  return predecessors(node).front();
}

FlowGraph::NodeSet FlowGraph::reached_from(const Nodes& from, const EdgeFilter& follows) const {
  return search(successors_, from, follows);
}

FlowGraph::NodeSet FlowGraph::leading_to(const Nodes& to, const EdgeFilter& follows) const {
  return search(predecessors_, to, [&](Node later, Node source) { return follows(source, later); });
}

FlowGraph::Nodes members_of(const FlowGraph::NodeSet& set) {
  FlowGraph::Nodes nodes;
  for (FlowGraph::Node node = 0; node < set.size(); ++node) {
    if (set[node]) nodes.push_back(node);
  }
  return nodes;
}

}  // namespace microflow
