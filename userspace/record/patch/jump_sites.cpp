#include "record/patch/jump_sites.h"

#include <algorithm>

#include "binary/functions/entry_block.h"
#include "binary/x86/memory_operands.h"
#include "model/argument_places.h"
#include "stub/layout.h"

namespace microflow {
namespace {

constexpr uint8_t kBreakpoint = 0xcc;
constexpr size_t kMostChoices = 8;
constexpr RegisterMask kResultRegisters = mask_of(kRax) | mask_of(kRdx);

bool can_be_moved(const Instruction& instruction) {
  const Flow flow = instruction.flow;
  return instruction.probe_kind != ProbeKind::kUnprobeable && !instruction.is_padding &&
         !instruction.enters_kernel &&
         (flow == Flow::kNext || flow == Flow::kReturn || flow == Flow::kJump ||
          instruction.condition);
}

// Whether nothing runs the four bytes after a `ret`.
bool is_before_padding(const Object& object, const Instruction& ret) {
  constexpr uint64_t kAlignment = 16;
  const uint64_t end = ret.address + stub::kJumpSize;
  const auto own = object.range_holding(ret.address);
  if (ret.length != 1 || !own || ret.address / kAlignment != (end - 1) / kAlignment) return false;
  const auto code = object.decode_range(*own);
  const auto is_target = [&](const Instruction& each) {
    return each.has_target() && each.target > ret.address && each.target < end;
  };
  if (!code || std::ranges::any_of(*code, is_target)) return false;
  for (uint64_t address = ret.next(); address < end;) {
    const ByteView bytes = object.file().code_from(address);
    const auto next = decode(bytes, address);
    if (!next) return false;
    // Inside a function, a one-byte nop may be a statement that a switch leads to.
    const bool is_padding =
        own->contains(address)
            ? next->is_padding && next->length > 1
            : !object.range_holding(address) && (next->is_padding || bytes.front() == kBreakpoint);
    if (!is_padding) return false;
    address = next->next();
  }
  return true;
}

// How far an instruction lowers rsp. Nothing unless it is so quick that it may lie outside the
// timed part of a call.
std::optional<int64_t> growth_if_cheap(const Object& object, const Instruction& instruction) {
  if (instruction.flow != Flow::kNext || instruction.is_slow) return std::nullopt;
  if (instruction.stack_use == StackUse::kPush || instruction.stack_use == StackUse::kPop) {
    const ByteView code = object.file().code_from(instruction.address);
    if (memory_operands(code, instruction.address).size() > 1) return std::nullopt;
    return instruction.stack_use == StackUse::kPush ? 8 : -8;
  }
  const bool uses_memory =
      !memory_operands(object.file().code_from(instruction.address), instruction.address).empty();
  return uses_memory ? std::nullopt : instruction.stack_growth;
}

}  // namespace

std::optional<std::vector<int32_t>> jump_distances(const Object& object,
                                                   const Instruction& instruction) {
  const ByteView code = object.file().code_from(instruction.address);
  if (!can_be_moved(instruction) || code.size() < stub::kJumpSize) return std::nullopt;
  if (instruction.flow == Flow::kReturn && is_before_padding(object, instruction))
    return std::vector<int32_t>();
  std::vector<int32_t> distances = {load<int32_t>(code, 1).value()};
  bool is_reached = instruction.falls_through();
  for (size_t offset = instruction.length; offset < stub::kJumpSize;) {
    const auto next = decode(code.subspan(offset), instruction.address + offset);
    // Tracers, and the kernel, may rewrite all of a five-byte nop.
    if (!next || (is_reached && next->is_padding && next->length == stub::kJumpSize))
      return std::nullopt;
    const size_t shift = 8 * (offset - 1);
    for (const int32_t distance : std::vector(distances)) {
      const auto other =
          static_cast<int32_t>((distance & ~(0xffU << shift)) | uint32_t{kBreakpoint} << shift);
      if (other != distance) distances.push_back(other);
    }
    is_reached = next->is_padding ? is_reached : next->falls_through();
    offset += next->length;
  }
  return distances;
}

Choices entry_choices(const FunctionPlan& plan, const FunctionExits& exits) {
  const Object& object = *plan.found.object;
  const uint64_t entry = plan.found.symbol.address;
  const RegisterMask declared =
      plan.found.signature ? argument_registers(*plan.found.signature) : 0;
  Choices choices;
  EntryPoint point;
  for (uint64_t address = entry; choices.size() < kMostChoices;) {
    const auto instruction = decode(object.file().code_from(address), address);
    if (!instruction || (address != entry && exits.branch_targets.contains(address))) break;
    // A push reads a register that is no argument, and whose value only has to come back.
    const bool has_lost_arguments = (point.lost_inputs & ~kCalleeSavedRegisters) != 0 ||
                                    (point.overwritten & declared) != 0 ||
                                    point.overwritten_vectors != 0;
    if (has_lost_arguments && plan.capture != CaptureMode::kNone) break;
    // A jump table may lead to any instruction but those that set up the frame.
    const bool may_repeat = exits.has_indirect_jump && address != entry &&
                            instruction->stack_use != StackUse::kPush &&
                            instruction->stack_growth.value_or(0) <= 0;
    if (!may_repeat) {
      choices.push_back({.instruction = *instruction,
                         .function = plan.enter.function,
                         .stack_growth = static_cast<int32_t>(point.stack_growth),
                         .entry_distance = static_cast<uint32_t>(address - entry),
                         .overwritten = point.overwritten});
    }
    const auto growth = growth_if_cheap(object, *instruction);
    if (!growth) break;
    point.instruction = *instruction;
    point.pass(*growth);
    address = instruction->next();
  }
  return choices;
}

Choices exit_choices(const Object& object, const PlannedProbe& exit, const FunctionExits& exits) {
  Choices choices = {exit};
  const auto range = object.range_holding(exit.instruction.address);
  const auto code = range ? object.decode_range(*range) : std::nullopt;
  if (!code) return choices;
  auto at = std::ranges::find(*code, exit.instruction.address, &Instruction::address);
  while (at != code->end() && at != code->begin() && choices.size() < kMostChoices &&
         !exits.branch_targets.contains(at->address)) {
    const auto growth = growth_if_cheap(object, *--at);
    if (!growth || (at->writes & kResultRegisters) != 0) break;
    PlannedProbe earlier = choices.back();
    earlier.instruction = *at;
    earlier.stack_growth -= static_cast<int32_t>(*growth);
    choices.push_back(earlier);
  }
  return choices;
}

Choices return_site_choices(const Object& object, uint64_t address, uint16_t function) {
  Choices choices;
  auto instruction = instruction_after_call(object, address);
  // The stub compares the return address, which stays intact only within the red zone.
  for (int64_t growth = kReturnAddressPopped;
       instruction && choices.size() < kMostChoices && growth >= -128;) {
    choices.push_back({*instruction, function, ProbeRole::kReturned, static_cast<int32_t>(growth)});
    const auto more = growth_if_cheap(object, *instruction);
    if (!more || *more > 0 || (instruction->writes & kResultRegisters) != 0) break;
    growth += *more;
    instruction = decode(object.file().code_from(instruction->next()), instruction->next());
  }
  return choices;
}

}  // namespace microflow
