#include "record/plan/probe_plan.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "binary/functions/entry_block.h"
#include "binary/functions/leaf.h"
#include "binary/x86/probe_rules.h"
#include "binary/x86/used_arguments.h"
#include "model/argument_places.h"
#include "record/plan/region_probes.h"

namespace microflow {
namespace {

void refuse_go(const Object& object) {
  if (object.file().find_section(".go.buildinfo") != nullptr) {
    fail("it is in a Go program, whose stacks move, so calls cannot be paired by stack address");
  }
}

PlannedProbe probe_at(const EntryPoint& point, uint64_t entry, uint16_t index, ProbeRole role) {
  return {point.instruction, index, role, static_cast<int32_t>(point.stack_growth),
          static_cast<uint32_t>(point.instruction.address - entry)};
}

// A held thread stops after the probed instruction, and only then are its SSE registers read.
bool keeps_vector_arguments(const EntryPoint& point, const Signature* signature) {
  const Instruction& probed = point.instruction;
  const VectorMask changed = point.overwritten_vectors | probed.vector_writes;
  if (signature == nullptr)
    return changed == 0 || (point.instructions_before == 0 && (changed & probed.vector_reads) == 0);
  return std::ranges::none_of(signature->parameters, [&](const Parameter& parameter) {
    return std::ranges::any_of(parameter.pieces, [&](const Piece& piece) {
      return piece.place == Place::kVector && (changed >> piece.where & 1) != 0;
    });
  });
}

const EntryPoint& choose_enter(FunctionPlan& plan, const EntryPoint& first,
                               const EntryPoint& start) {
  if (plan.capture == CaptureMode::kNone) return start;
  const Signature* signature = plan.found.signature ? &*plan.found.signature : nullptr;
  const bool holds = plan.may_hold();
  const RegisterMask declared = signature != nullptr ? argument_registers(*signature) : 0;
  if (start.lost_inputs == 0 && (start.overwritten & declared) == 0 &&
      (!holds || keeps_vector_arguments(start, signature))) {
    return start;
  }
  if (first.lost_inputs != 0) {
    fail("it overwrites an argument before any instruction that can be probed; use --capture none");
  }
  if (holds && !keeps_vector_arguments(first, signature)) {
    const Instruction& probed = first.instruction;
    const bool starts_there = first.instructions_before == 0 && probed.writes == 0;
    if (!starts_there &&
        (first.lost_vector_inputs != 0 || (probed.vector_writes & probed.vector_reads) != 0)) {
      fail("it overwrites a floating-point argument before it can be held; use --capture live");
    }
    plan.is_held_late = starts_there;
    plan.function.unseen_vectors = first.overwritten_vectors | probed.vector_writes;
  }
  return first;
}

void plan_entry(FunctionPlan& plan, const FunctionExits& exits, uint16_t index) {
  const uint64_t entry = plan.found.symbol.address;
  const std::vector<EntryPoint> points = find_entry_points(*plan.found.object, entry, exits);
  const EntryPoint& start =
      is_emulated(points.back().instruction.probe_kind) ? points.back() : points.front();
  const EntryPoint& enter = choose_enter(plan, points.front(), start);
  plan.enter = probe_at(enter, entry, index, ProbeRole::kEnter);
  plan.start = probe_at(start, entry, index, ProbeRole::kStart);
  plan.function.unseen_registers = enter.overwritten;
  // A uretprobe takes the word at rsp for the return address.
  plan.allows_uretprobe = !plan.may_hold() && start.stack_growth == 0 &&
                          exits.jumps_to_entry.empty() && !host_offers_shadow_stacks() &&
                          is_plain_leaf(*plan.found.object, entry);
}

void plan_exits(FunctionPlan& plan, const FunctionExits& exits, uint16_t index) {
  const auto own = plan.found.object->range_holding(plan.found.symbol.address);
  for (const Instruction& jump : exits.jumps_to_entry) {
    if (!is_emulated(jump.probe_kind)) {
      fail("it loops back to its entry at {:#x} with an instruction that cannot be probed",
           jump.address);
    }
    plan.exits.push_back({.instruction = jump,
                          .function = index,
                          .role = ProbeRole::kLoop,
                          .is_own_loop = own && own->contains(jump.address)});
  }
  for (const Instruction& exit : exits.returns)
    plan.exits.push_back({exit, index, ProbeRole::kReturn});
  for (const Instruction& exit : exits.likely_returns)
    plan.exits.push_back(
        {.instruction = exit, .function = index, .role = ProbeRole::kReturn, .is_optional = true});
  plan.leaves_unseen = exits.leaves_unseen;
  if (exits.returns.empty() && !exits.leaves_unseen) fail("it never returns");
}

}  // namespace

const char* role_name(ProbeRole role) {
  static constexpr std::array kNames = {"returned", "enter",  "start", "loop",
                                        "return",   "escape", "hook",  "doorbell"};
  return kNames.at(static_cast<size_t>(role));
}

TrapKind PlannedProbe::trap() const {
  if (role == ProbeRole::kUretprobe) return kUretprobeTrap;
  return is_emulated(instruction.probe_kind) ? kEmulatedTrap : kSteppedTrap;
}

std::vector<PlannedProbe> FunctionPlan::probes() const {
  std::vector<PlannedProbe> probes = {enter, start};
  if (uses_uretprobe) {
    probes.push_back(
        {start.instruction, start.function, ProbeRole::kUretprobe, kReturnAddressPopped});
  } else {
    probes.insert(probes.end(), exits.begin(), exits.end());
  }
  return probes;
}

std::vector<PlannedProbe> FunctionPlan::exits_in_callees() const {
  const auto own = found.object->range_holding(found.symbol.address);
  std::vector<PlannedProbe> outside;
  for (const PlannedProbe& exit : exits) {
    if (exit.role == ProbeRole::kReturn && own && !found.extent &&
        !own->contains(exit.instruction.address))
      outside.push_back(exit);
  }
  return outside;
}

TrapCounts FunctionPlan::traps_per_call() const {
  TrapCounts traps{};
  ++traps.at(start.trap());
  if (enter.instruction.address != start.instruction.address) ++traps.at(enter.trap());
  if (uses_uretprobe) {
    ++traps[kUretprobeTrap];
  } else if (found.extent) {
    ++traps.at(exits.front().trap());
  } else if (start.instruction.flow != Flow::kReturn) {
    ++traps[kSteppedTrap];
  }
  return traps;
}

std::vector<ProbeSite> FunctionPlan::sites() const {
  std::vector<ProbeSite> sites;
  for (const PlannedProbe& probe : probes()) {
    sites.push_back({probe.instruction.address, role_name(probe.role),
                     is_patched() ? "patch" : name_of(probe.instruction.probe_kind)});
  }
  return sites;
}

void thin_crowded_sites(std::vector<FunctionPlan>& plans) {
  std::map<std::pair<const ElfFile*, uint64_t>, size_t> actions;
  const auto actions_at = [&](const FunctionPlan& plan, const PlannedProbe& probe) -> size_t& {
    return actions[{&plan.found.object->file(), probe.instruction.address}];
  };
  for (const FunctionPlan& plan : plans) {
    for (const PlannedProbe& probe : plan.probes()) ++actions_at(plan, probe);
  }
  for (FunctionPlan& plan : plans) {
    std::erase_if(plan.exits, [&](const PlannedProbe& exit) {
      return exit.is_optional && actions_at(plan, exit) > kMaxProbesAtSite;
    });
  }
}

FunctionPlan place_probes(const FoundFunction& found, uint16_t index, CaptureMode capture) {
  FunctionPlan plan{found, {}, capture};
  Function& function = plan.function;
  function.name = found.name;
  function.symbol = found.symbol.name;
  function.address = found.symbol.address;
  function.notes = found.notes;
  function.copy_of = found.copy_of;
  function.signature = found.signature;
  if (found.signature) function.return_mask = return_mask_of(*found.signature);
  try {
    refuse_go(*found.object);
    if (found.extent) {
      plan.enter.function = index;
      plan_region_uprobes(plan);
      return plan;
    }
    const FunctionExits exits = find_exits(*found.object, found.symbol.address);
    plan_entry(plan, exits, index);
    plan_exits(plan, exits, index);
  } catch (const Error& error) {
    // It may be only the holding that is impossible.
    if (capture == CaptureMode::kAuto) return place_probes(found, index, CaptureMode::kLive);
    throw error.during("cannot probe " + found.name);
  }
  return plan;
}

FunctionPlan plan_probes(const FoundFunction& found, uint16_t index, CaptureMode capture) {
  FunctionPlan plan = place_probes(found, index, capture);
  if (found.extent) return plan;
  Function& function = plan.function;
  const auto code_from = [&](uint64_t address) { return found.object->file().code_from(address); };
  plan.used_registers = used_argument_registers(code_from, function.address);
  if (!function.signature)
    function.sure_arguments = sure_argument_registers(code_from, function.address);
  plan.buffers = plan_buffers(function, plan.capture, plan.used_registers);
  return plan;
}

}  // namespace microflow
