#include "record/plan/region_probes.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/units.h"
#include "binary/x86/memory_operands.h"
#include "binary/x86/operation.h"

namespace microflow {
namespace {

constexpr std::string_view kMovedProbesNote = "Its probes could not go exactly at its ends";
constexpr std::string_view kLateClockNote = "Its clock starts a few instructions late";

// How much it matters if a probe moves past the instruction.
int weight_of(const Object& object, const Instruction& instruction) {
  constexpr int kMemoryWeight = 4;
  constexpr int kSlowWeight = 100;
  if (instruction.is_padding) return 0;
  if (instruction.is_slow) return kSlowWeight;
  const ByteView code = object.file().code_from(instruction.address);
  return memory_operands(code, instruction.address).empty() ? 1 : kMemoryWeight;
}

// The instructions around `exact` in its block, the nearest first, up to any that `is_barred`.
Choices choices_near(const FunctionPlan& plan, FlowGraph::Node exact, ProbeRole role,
                     const std::function<bool(FlowGraph::Node)>& is_barred) {
  constexpr int kMostWeight = 16;
  const Object& object = *plan.found.object;
  const FlowGraph& graph = *plan.found.extent->graph;
  std::multimap<int, FlowGraph::Node> by_weight = {{0, exact}};
  for (const bool is_forward : {true, false}) {
    int weight = 0;
    for (FlowGraph::Node node = exact;;) {
      const auto next = is_forward ? graph.next_in_block(node) : graph.previous_in_block(node);
      if (!next || is_barred(*next)) break;
      weight += weight_of(object, graph.at(is_forward ? node : *next));
      if (weight > kMostWeight) break;
      by_weight.emplace(weight, node = *next);
    }
  }
  Choices choices;
  for (const auto& [weight, node] : by_weight) {
    const auto rule = object.unwind_table().frame_rule(graph.at(node).address);
    if (!rule) continue;
    choices.push_back({.instruction = graph.at(node),
                       .function = plan.enter.function,
                       .role = role,
                       .stack_growth = static_cast<int32_t>(rule->caller_stack_offset - kWord),
                       .frame = rule->is_from_rbp ? FrameBase::kHostRbp : FrameBase::kHostRsp});
  }
  if (choices.empty())
    fail("the unwind table does not say where the stack frame is at {:#x}",
         graph.at(exact).address);
  return choices;
}

// A held thread stops after the probed instruction. Its replay runs that instruction again, on the
// memory and the vector registers that it has left.
bool can_run_twice(const Object& object, const Instruction& instruction) {
  const auto operation =
      decode_operation(object.file().code_from(instruction.address), instruction.address);
  const auto is_updated = [](const Operand& operand) {
    return operand.reads && operand.writes &&
           (operand.kind == Operand::Kind::kMemory || operand.kind == Operand::Kind::kVector);
  };
  return operation && !instruction.is_slow && std::ranges::none_of(operation->operands, is_updated);
}

RegionExtent probed_extent(const FunctionPlan& plan) {
  const auto& graph = plan.found.extent->graph;
  RegionExtent extent{graph, graph->node_at(plan.enter.instruction.address).value()};
  for (const PlannedProbe& exit : plan.exits) {
    (exit.role == ProbeRole::kEscape ? extent.escapes : extent.ends)
        .push_back(graph->node_at(exit.instruction.address).value());
  }
  return extent;
}

// The host function's code outside the region, the padding after it, and the rest of the last page
// of its segment.
std::vector<Region::Span> unused_code(const Object& object, const RegionExtent& extent) {
  constexpr uint64_t kAlignment = 16;
  const FlowGraph& graph = *extent.graph;
  const uint64_t origin = graph.at(extent.start).address;
  std::map<uint64_t, uint64_t> used;
  for (const FlowGraph::Node node : members_of(extent.body()))
    used[graph.at(node).address] = graph.at(node).next();
  std::vector<Region::Span> spans;
  const auto add = [&](uint64_t start, uint64_t end) {
    if (start < end)
      spans.push_back({static_cast<int64_t>(start - origin), static_cast<int64_t>(end - origin)});
  };
  const uint64_t segment_end = origin + object.file().code_from(origin).size();
  for (auto [start, end] : graph.ranges()) {
    while (end % kAlignment != 0 && end < segment_end && !object.range_holding(end)) ++end;
    for (auto each = used.lower_bound(start); each != used.end() && each->first < end; ++each)
      add(std::exchange(start, each->second), each->first);
    add(start, end);
  }
  add(segment_end, (Address(segment_end - 1).page() + kPageSize).value());
  return spans;
}

std::string moved_probes_note(const RegionExtent& wanted, const RegionExtent& probed) {
  const FlowGraph::NodeSet before = wanted.body();
  const FlowGraph::NodeSet after = probed.body();
  std::array<size_t, 2> counts{};
  for (FlowGraph::Node node = 0; node < before.size(); ++node) {
    if (before[node] != after[node] && !wanted.graph->at(node).is_padding)
      ++counts.at(after[node] ? 1 : 0);
  }
  if (counts[0] + counts[1] == 0) return "";
  return fmt::format("{}, so it has lost {} and gained {}.", kMovedProbesNote,
                     count_of(counts[0], "instruction"), counts[1]);
}

}  // namespace

std::vector<Choices> region_exit_choices(const FunctionPlan& plan) {
  const RegionExtent& extent = *plan.found.extent;
  const auto is_barred = [&](FlowGraph::Node node) {
    return node == extent.start || extent.stops_at(node);
  };
  std::vector<Choices> all;
  for (const FlowGraph::Node end : extent.ends)
    all.push_back(choices_near(plan, end, ProbeRole::kReturn, is_barred));
  for (const FlowGraph::Node escape : extent.escapes)
    all.push_back(choices_near(plan, escape, ProbeRole::kEscape, is_barred));
  return all;
}

Choices region_start_choices(const FunctionPlan& plan) {
  const RegionExtent& extent = *plan.found.extent;
  return choices_near(plan, extent.start, ProbeRole::kEnter, [&](FlowGraph::Node node) {
    return std::ranges::any_of(plan.exits, [&](const PlannedProbe& exit) {
      return exit.instruction.address == extent.graph->at(node).address;
    });
  });
}

void settle_region(FunctionPlan& plan) {
  constexpr int kFrameOfUnknownSize = 2048;
  const RegionExtent extent = probed_extent(plan);
  Function& function = plan.function;
  plan.start = plan.enter;
  plan.start.role = ProbeRole::kStart;
  function.address = plan.enter.instruction.address;
  Region region{extent.inputs(), {}, unused_code(*plan.found.object, extent)};
  for (const PlannedProbe& exit : plan.exits)
    region.stops.push_back(static_cast<int64_t>(exit.instruction.address - function.address));
  plan.buffers = plan_region_buffers(
      plan.capture, region.inputs,
      plan.enter.frame == FrameBase::kHostRsp ? plan.enter.stack_growth : kFrameOfUnknownSize);
  function.region = std::make_shared<const Region>(std::move(region));
  std::erase_if(function.notes, [](const std::string& note) {
    return note.starts_with(kMovedProbesNote) || note.starts_with(kLateClockNote);
  });
  if (std::string note = moved_probes_note(*plan.found.extent, extent); !note.empty())
    function.notes.push_back(std::move(note));
}

void plan_region_uprobes(FunctionPlan& plan) {
  const Object& object = *plan.found.object;
  const auto choose = [&](const Choices& choices, const char* what, bool is_held) {
    for (const PlannedProbe& choice : choices) {
      if (choice.instruction.probe_kind != ProbeKind::kUnprobeable &&
          (!is_held || can_run_twice(object, choice.instruction)))
        return choice;
    }
    const uint64_t address = choices.front().instruction.address;
    fail("{} at or near its {}, `{}` at {:#x}",
         is_held ? "a thread cannot be held" : "the kernel cannot probe safely", what,
         disassemble(object.file().code_from(address), address), address);
  };
  for (const Choices& choices : region_exit_choices(plan))
    plan.exits.push_back(choose(choices, "end", false));
  const Choices starts = region_start_choices(plan);
  plan.enter = choose(starts, "start", plan.may_hold());
  settle_region(plan);
  // Single-stepping can take ten microseconds, and varies by as much. So the clock starts at an
  // instruction that the kernel emulates, if one follows closely.
  const auto emulated = std::ranges::find_if(starts, [&](const PlannedProbe& each) {
    return each.instruction.address >= plan.enter.instruction.address &&
           is_emulated(each.instruction.probe_kind);
  });
  if (emulated == starts.end()) return;
  plan.start = *emulated;
  plan.start.role = ProbeRole::kStart;
  if (plan.start.instruction.address == plan.enter.instruction.address) return;
  plan.function.notes.push_back(fmt::format("{}, at {:#x}, where a uprobe needs no single step.",
                                            kLateClockNote, plan.start.instruction.address));
}

}  // namespace microflow
