#include "explain/source/pointer_tracker.h"

#include <algorithm>
#include <bit>

namespace microflow {
namespace {

bool is_whole_register(const Operand& operand) {
  return operand.kind == Operand::Kind::kGeneral && operand.size == kWord;
}

}  // namespace

void PointerTracker::take_declared_types(uint64_t instruction, CallEmulator& emulator) {
  const auto [declared, is_new] = declared_.try_emplace(instruction);
  if (SpaceOrigins::Loaded* loaded = is_new ? origins_.object_at(Address(instruction)) : nullptr) {
    for (const auto& [reg, target] : loaded->origins.pointers_at(instruction - loaded->bias)) {
      if (const DataType* type = types_.of(target, loaded->origins.debug_info()))
        declared->second.emplace_back(reg, type);
    }
  }
  for (const auto& [reg, type] : declared->second) {
    const auto value = emulator.value_of(reg);
    if (!value) continue;
    // What is known already says more if it has the declared type inside it.
    const bool is_known = locate(registers_[reg], Address(*value)) &&
                          (type->members.empty() ||
                           std::ranges::any_of(path_, [&, wanted = type](const Nesting& each) {
                             return each.type->name == wanted->name;
                           }));
    if (!is_known) registers_[reg] = {type, *value};
  }
}

PointerTracker::Pointer PointerTracker::pointer_in(const Operand& address) const {
  Pointer pointer = address.base ? registers_[*address.base] : Pointer();
  if (pointer.target == nullptr && address.index && address.scale == 1)
    pointer = registers_[*address.index];
  pointer.has_moved |= address.index.has_value();
  return pointer;
}

PointerTracker::Pointer PointerTracker::global_at(Address address) {
  SpaceOrigins::Loaded* loaded = origins_.object_below(address);
  const auto global = loaded != nullptr
                          ? loaded->origins.global_object_at(address.value() - loaded->bias)
                          : std::nullopt;
  if (!global) return {};
  return {types_.of(global->second, loaded->origins.debug_info()), global->first + loaded->bias};
}

bool PointerTracker::locate(const Pointer& pointer, Address address) {
  if (pointer.target == nullptr) return false;
  const auto size = static_cast<int64_t>(pointer.target->size);
  const auto offset = static_cast<int64_t>(address.value() - pointer.start);
  if (!pointer.has_moved && (offset < 0 || offset >= size)) return false;
  descend(*pointer.target, (offset % size + size) % size, path_);
  return true;
}

// For an instruction that reads no memory.
PointerTracker::Pointer PointerTracker::result_of(const Operation& operation) const {
  if (operation.visible_count != 2 || !is_whole_register(operation.operands[0])) return {};
  const Operand& source = operation.operands[1];
  const Pointer before = registers_[operation.operands[0].number];
  const Pointer other = is_whole_register(source) ? registers_[source.number] : Pointer();
  if (operation.mnemonic == "lea") return pointer_in(source);
  if (operation.mnemonic == "mov") return other;
  if (operation.condition && before.target == other.target && before.start == other.start)
    return before;
  const bool is_sum =
      operation.mnemonic == "add" && (before.target == nullptr || other.target == nullptr);
  if (!is_sum && (operation.mnemonic != "sub" || other.target != nullptr)) return {};
  const Pointer& moved = before.target != nullptr ? before : other;
  return {moved.target, moved.start, true};
}

void PointerTracker::follow_step(StepIndex step, std::span<const Access> accesses,
                                 CallEmulator& emulator, const Visitor& visit) {
  const EmulatedInstruction& emulated = emulator.instruction_of(step);
  const Operation& operation = emulated.operation;
  const Operand* memory = accesses.size() == 1 ? emulated.memory_operand() : nullptr;
  Pointer result = memory == nullptr ? result_of(operation) : Pointer();
  bool is_loaded = false;
  if (memory != nullptr) {
    const Access& access = accesses.front();
    const Address address = access.range.start;
    // An access that starts in the middle of a member shows that the type is wrong.
    const bool is_typed =
        (locate(pointer_in(*memory), address) || locate(global_at(address), address)) &&
        path_.back().offset == 0;
    if (is_typed) visit(access, path_);
    const Operand& first = operation.operands.front();
    const bool is_copy = access.range.size() == kWord &&
                         (operation.mnemonic == "mov" || operation.mnemonic == "push" ||
                          operation.mnemonic == "pop");
    const DataType* leaf = is_typed ? path_.back().type : nullptr;
    if (access.writes) {
      const Operand& source = operation.operands.at(operation.mnemonic == "mov" ? 1 : 0);
      stored_[address.value()] =
          is_copy && is_whole_register(source) ? registers_[source.number] : Pointer();
    } else if (leaf != nullptr && leaf->target && is_whole_register(first) &&
               (is_copy || operation.mnemonic == "add")) {
      result = {types_.of(leaf->target, *leaf->debug_info), 0, !is_copy};
      is_loaded = true;
    } else if (const auto stored = stored_.find(address.value());
               is_copy && stored != stored_.end()) {
      result = stored->second;
    }
  }
  const auto destination =
      static_cast<Register>(result.target != nullptr ? operation.operands.front().number : 0);
  const auto addend =
      is_loaded && result.has_moved ? emulator.value_of(destination) : std::optional<uint64_t>(0);
  emulator.advance_to(step + 1);
  if (is_loaded) {
    const auto value = emulator.value_of(destination);
    result =
        value && addend ? Pointer{result.target, *value - *addend, result.has_moved} : Pointer();
  }
  for (RegisterMask written = emulated.decoded.instruction.writes; written != 0;
       written &= written - 1)
    registers_[std::countr_zero(written)] = {};
  if (result.target != nullptr) registers_[destination] = result;
}

void PointerTracker::follow(const DecodedCall& call, const Visitor& visit) {
  if (!call.image) return;
  registers_ = {};
  stored_.clear();
  CallEmulator emulator(call);
  std::span<const Access> later = call.accesses;
  for (StepIndex step = 0; step < std::min<size_t>(call.steps.size(), kMostEmulatedSteps); ++step) {
    const std::span<const Access> accesses = take_items_of(step, later);
    if (step == 0 || !accesses.empty() || call.at(step - 1).instruction.is_call())
      take_declared_types(call.at(step).instruction.address, emulator);
    follow_step(step, accesses, emulator, visit);
  }
}

}  // namespace microflow
