#include "collect/probe_plan.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "binary/entry_block.h"

namespace microflow {
namespace {

// Without types, every argument register may be a pointer, to something of unknown size.
constexpr uint16_t kUntypedBufferSize = 512;
// Strings and allocators often keep a length just before the pointer.
constexpr uint16_t kHeaderSize = 32;

const char* role_name(uint8_t role) {
  static constexpr std::array kNames = {"returned", "enter", "start", "loop", "return"};
  return kNames.at(role);
}

void refuse_go(const Object& object) {
  if (object.file().find_section(".go.buildinfo") != nullptr) {
    fail("it is in a Go program, whose stacks move, so calls cannot be paired by stack address");
  }
}

std::vector<mf_buffer_plan> untyped_buffers(RegisterMask unseen) {
  std::vector<mf_buffer_plan> buffers = {{kRsp, 0, kUntypedBufferSize, 0}};
  for (const Register reg : kArgumentRegisters) {
    if ((unseen & mask_of(reg)) == 0) buffers.push_back({reg, 1, kUntypedBufferSize, kHeaderSize});
  }
  return buffers;
}

void plan_entry(FunctionPlan& plan, const FunctionExits& exits, uint16_t index,
                CaptureMode capture) {
  const uint64_t entry = plan.found.symbol.address;
  const std::vector<EntryPoint> points = find_entry_points(*plan.found.object, entry, exits);
  const EntryPoint& start =
      is_emulated(points.back().instruction.probe_kind) ? points.back() : points.front();
  const bool needs_arguments = capture != CaptureMode::kNone;
  const EntryPoint& enter = needs_arguments && start.lost_inputs != 0 ? points.front() : start;
  if (needs_arguments && enter.lost_inputs != 0) {
    fail("it overwrites an argument before any instruction that can be probed; use --capture none");
  }
  for (const auto& [point, role] : {std::pair{&enter, MF_ENTER}, std::pair{&start, MF_START}}) {
    plan.probes.push_back(
        {point->instruction,
         {index, static_cast<uint8_t>(role), MF_ALWAYS, static_cast<int32_t>(point->stack_growth),
          static_cast<uint32_t>(point->instruction.address - entry)}});
  }
  plan.start_kind = start.instruction.probe_kind;
  plan.function.unseen_registers = enter.overwritten;
}

void plan_exits(FunctionPlan& plan, const FunctionExits& exits, uint16_t index) {
  for (const Instruction& jump : exits.jumps_to_entry) {
    if (!is_emulated(jump.probe_kind)) {
      fail("it loops back to its entry at {:#x} with an instruction that cannot be probed",
           jump.address);
    }
    plan.probes.push_back({jump, {index, MF_LOOP, jump.condition.value_or(MF_ALWAYS), 0, 0}});
  }
  for (const Instruction& exit : exits.returns) {
    plan.probes.push_back({exit, {index, MF_RETURN, MF_ALWAYS, 0, 0}});
  }
  plan.leaves_unseen = exits.leaves_unseen;
  if (exits.returns.empty() && !exits.leaves_unseen) fail("it never returns");
}

}  // namespace

std::array<int, 2> FunctionPlan::traps_per_call() const {
  std::array<int, 2> traps = {0, 1};  // the `ret`
  std::set<uint64_t> counted;
  for (const PlannedProbe& probe : probes) {
    const bool at_entry = probe.action.role == MF_ENTER || probe.action.role == MF_START;
    if (at_entry && probe.instruction.flow != Flow::kReturn &&
        counted.insert(probe.instruction.address).second) {
      ++traps.at(is_emulated(probe.instruction.probe_kind) ? 0 : 1);
    }
  }
  return traps;
}

std::vector<ProbeSite> FunctionPlan::sites() const {
  std::vector<ProbeSite> sites;
  sites.reserve(probes.size());
  for (const PlannedProbe& probe : probes) {
    sites.push_back({probe.instruction.address, role_name(probe.action.role),
                     name_of(probe.instruction.probe_kind)});
  }
  return sites;
}

FunctionPlan plan_probes(const FoundFunction& found, uint16_t index, CaptureMode capture) {
  FunctionPlan plan;
  plan.found = found;
  plan.function.name = found.name;
  plan.function.symbol = found.symbol.name;
  plan.function.address = found.symbol.address;
  try {
    refuse_go(*found.object);
    const FunctionExits exits = find_exits(*found.object, found.symbol.address);
    plan_entry(plan, exits, index, capture);
    plan_exits(plan, exits, index);
  } catch (const Error& error) {
    fail("cannot probe {}: {}", found.name, error.what());
  }
  plan.needs_code = capture == CaptureMode::kLive;
  if (plan.needs_code) plan.buffers = untyped_buffers(plan.function.unseen_registers);
  return plan;
}

}  // namespace microflow
