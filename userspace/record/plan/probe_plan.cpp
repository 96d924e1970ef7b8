#include "collect/probe_plan.h"

#include <algorithm>

#include "base/argument_places.h"
#include "base/error.h"
#include "binary/entry_block.h"
#include "binary/leaf.h"
#include "binary/used_arguments.h"

namespace microflow {
namespace {

constexpr int32_t kReturnAddressPopped = -8;

void refuse_go(const Object& object) {
  if (object.file().find_section(".go.buildinfo") != nullptr) {
    fail("it is in a Go program, whose stacks move, so calls cannot be paired by stack address");
  }
}

PlannedProbe probe_at(const EntryPoint& point, uint64_t entry, uint16_t index, mf_role role) {
  return {point.instruction,
          {index, static_cast<uint8_t>(role), MF_ALWAYS, static_cast<int32_t>(point.stack_growth),
           static_cast<uint32_t>(point.instruction.address - entry)}};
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
  const bool holds = plan.capture == CaptureMode::kHold;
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
  plan.enter = probe_at(enter, entry, index, MF_ENTER);
  plan.start = probe_at(start, entry, index, MF_START);
  plan.function.unseen_registers = enter.overwritten;
  // A uretprobe takes the word at rsp for the return address.
  plan.can_be_hooked = plan.capture != CaptureMode::kHold && start.stack_growth == 0 &&
                       exits.jumps_to_entry.empty() && is_plain_leaf(*plan.found.object, entry);
}

void plan_exits(FunctionPlan& plan, const FunctionExits& exits, uint16_t index) {
  const auto own = plan.found.object->range_holding(plan.found.symbol.address);
  for (const Instruction& jump : exits.jumps_to_entry) {
    if (!is_emulated(jump.probe_kind)) {
      fail("it loops back to its entry at {:#x} with an instruction that cannot be probed",
           jump.address);
    }
    const uint32_t is_own = own && own->contains(jump.address) ? 1 : 0;
    plan.exits.push_back({jump, {index, MF_LOOP, jump.condition.value_or(MF_ALWAYS), 0, is_own}});
  }
  for (const Instruction& exit : exits.returns)
    plan.exits.push_back({exit, {index, MF_RETURN, MF_ALWAYS, 0, 0}});
  plan.leaves_unseen = exits.leaves_unseen;
  if (exits.returns.empty() && !exits.leaves_unseen) fail("it never returns");
}

}  // namespace

const char* role_name(uint8_t role) {
  static constexpr std::array kNames = {"returned", "enter", "start", "loop", "return", "hook"};
  return kNames.at(role);
}

mf_trap PlannedProbe::trap() const {
  if (action.role == MF_HOOKED) return MF_TRAP_HOOK;
  return is_emulated(instruction.probe_kind) ? MF_TRAP_EMULATED : MF_TRAP_STEPPED;
}

std::vector<PlannedProbe> FunctionPlan::probes() const {
  std::vector<PlannedProbe> probes = {enter, start};
  if (is_hooked) {
    probes.push_back({start.instruction,
                      {start.action.function, MF_HOOKED, MF_ALWAYS, kReturnAddressPopped, 0}});
  } else {
    probes.insert(probes.end(), exits.begin(), exits.end());
  }
  return probes;
}

TrapCounts FunctionPlan::traps_per_call() const {
  TrapCounts traps{};
  ++traps.at(start.trap());
  if (enter.instruction.address != start.instruction.address) ++traps.at(enter.trap());
  if (is_hooked) {
    ++traps[MF_TRAP_HOOK];
  } else if (start.instruction.flow != Flow::kReturn) {
    ++traps[MF_TRAP_STEPPED];
  }
  return traps;
}

std::vector<ProbeSite> FunctionPlan::sites() const {
  std::vector<ProbeSite> sites;
  for (const PlannedProbe& probe : probes()) {
    sites.push_back({probe.instruction.address, role_name(probe.action.role),
                     name_of(probe.instruction.probe_kind)});
  }
  return sites;
}

FunctionPlan plan_probes(const FoundFunction& found, uint16_t index, CaptureMode capture) {
  FunctionPlan plan{found, {}, capture};
  Function& function = plan.function;
  function.name = found.name;
  function.symbol = found.symbol.name;
  function.address = found.symbol.address;
  function.notes = found.notes;
  function.signature = found.signature;
  if (found.signature) function.return_mask = return_mask_of(*found.signature);
  try {
    refuse_go(*found.object);
    const FunctionExits exits = find_exits(*found.object, found.symbol.address);
    plan_entry(plan, exits, index);
    plan_exits(plan, exits, index);
  } catch (const Error& error) {
    fail("cannot probe {}: {}", found.name, error.what());
  }
  const auto code_from = [&](uint64_t address) { return found.object->file().code_from(address); };
  plan.buffers =
      plan_buffers(function, capture, used_argument_registers(code_from, function.address));
  return plan;
}

}  // namespace microflow
