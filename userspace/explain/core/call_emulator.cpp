#include "explain/core/call_emulator.h"

#include <algorithm>

namespace microflow {

const Operand* EmulatedInstruction::memory_operand() const {
  if (operation.mnemonic == "nop") return nullptr;
  const auto found = std::ranges::find_if(operation.operands, [](const Operand& operand) {
    return operand.kind == Operand::Kind::kMemory && (operand.reads || operand.writes);
  });
  return found == operation.operands.end() ? nullptr : &*found;
}

const EmulatedInstruction* CodeCatalog::at(uint64_t address, ByteView code) {
  const auto [known, is_new] = known_.try_emplace(address);
  if (is_new || (!known->second && !code.empty())) {
    if (code.empty()) code = read_(Address(address));
    if (auto operation = decode_operation(code, address)) {
      const Semantics* semantics = semantics_of(*operation);
      known->second = {decoder_.decode({code, address}), *std::move(operation), semantics};
    }
  }
  return known->second ? &*known->second : nullptr;
}

CallEmulator::CallEmulator(const DecodedCall& call)
    : call_(call), machine_(call.image->page_at), later_accesses_(call.accesses) {
  for (const DecodedInstruction& each : call.instructions)
    instructions_.push_back(call.image->code->at(each.instruction.address, each.bytes));
  machine_.tls_base = call.image->tls_base;
  for (uint8_t reg = 0; reg < kRegisterCount; ++reg)
    machine_.observe(static_cast<Register>(reg), call.image->registers.general.at(reg));
}

std::optional<uint64_t> CallEmulator::value_of(Register reg) {
  machine_.begin_instruction();
  const uint64_t value = machine_.general(reg).bits;
  return machine_.has_met_unknown() ? std::nullopt : std::optional(value);
}

void CallEmulator::run(const EmulatedInstruction& instruction) {
  const Instruction& plain = instruction.decoded.instruction;
  machine_.touches.clear();
  machine_.null_tests.clear();
  machine_.begin_instruction();
  if (plain.flow == Flow::kNext) {
    execute(machine_, instruction.operation, instruction.semantics);
    if (plain.enters_kernel) machine_.forget(kRax);
  } else if (plain.is_call()) {
    machine_.set_general(kRsp, machine_.general(kRsp) - kWord);
    machine_.store(machine_.general(kRsp), Word(plain.next(), 64));
  } else if (plain.flow == Flow::kReturn) {
    machine_.set_general(kRsp, machine_.general(kRsp) + kWord);
  }
}

void CallEmulator::run_step(const EmulatedInstruction& instruction,
                            std::span<const Access> accesses) {
  const Operation& operation = instruction.operation;
  // The address of a simple access shows what its base register held.
  const Operand* memory = accesses.size() == 1 ? instruction.memory_operand() : nullptr;
  if (memory != nullptr && memory < operation.operands.data() + operation.visible_count &&
      memory->base && !memory->index && !memory->is_thread_local && !operation.is_unusual &&
      !operation.mnemonic.starts_with("bt") && accesses.front().range.size() == memory->size)
    machine_.observe(*memory->base, accesses.front().range.start.value() - memory->value);
  run(instruction);
  if (!machine_.has_met_unknown()) return;
  for (const Access& access : accesses) {
    const uint64_t size = access.writes ? std::min(access.range.size(), kPageSize) : 0;
    for (uint64_t offset = 0; offset < size; ++offset)
      machine_.memory.at(access.range.start + offset) = {};
  }
}

void CallEmulator::advance_to(StepIndex step) {
  for (; next_step_ < step; ++next_step_)
    run_step(instruction_of(next_step_), take_items_of(next_step_, later_accesses_));
}

void CallEmulator::speculate(uint64_t start, const Visitor& visit) {
  machine_.try_out([&] {
    for (std::optional next = start; next;) {
      const EmulatedInstruction* instruction = call_.image->code->at(*next);
      // A core does not run ahead through these.
      if (instruction == nullptr || instruction->decoded.cost.is_fence ||
          instruction->operation.is_string || instruction->decoded.instruction.flow == Flow::kStop)
        return;
      std::optional<Address> data;
      if (const Operand* memory = instruction->memory_operand()) {
        machine_.begin_instruction();
        const Address address(machine_.address_of(*memory).bits);
        if (!machine_.has_met_unknown()) data = address;
      }
      run(*instruction);
      next = visit(instruction->decoded, data);
    }
  });
}

}  // namespace microflow
