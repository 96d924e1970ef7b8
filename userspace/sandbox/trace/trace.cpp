#include "sandbox/trace/trace.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "binary/x86/operation.h"

namespace microflow {
namespace {

using Kind = MemoryOperand::Kind;

size_t words_of(WideRegister reg) { return (reg.size + sizeof(uint64_t) - 1) / sizeof(uint64_t); }

int64_t signed_element(ByteView vector, size_t index, size_t size) {
  if (size == sizeof(int32_t)) return load<int32_t>(vector, index * size).value_or(0);
  return load<int64_t>(vector, index * size).value_or(0);
}

bool is_selected(const MemoryOperand& operand, ByteView mask, size_t element) {
  if (!operand.mask) return true;
  if (operand.mask->is_mask()) return (mask[element / 8] >> element % 8 & 1) != 0;
  return signed_element(mask, element, operand.size) < 0;
}

RegisterMask notable_registers_of(const Instruction& instruction) {
  switch (instruction.flow) {
    case Flow::kReturn: return mask_of(kRax);
    case Flow::kConditionalJump:
    case Flow::kStop: return 0;
    case Flow::kNext: {
      const bool is_push_or_pop =
          instruction.stack_use == StackUse::kPush || instruction.stack_use == StackUse::kPop;
      return is_push_or_pop ? 0 : instruction.writes & mask_of(kRsp);
    }
    default: return mask_of(kRdi) | mask_of(kRsi) | mask_of(kRdx);
  }
}

bool is_plain_copy(const Operation& operation) {
  static constexpr std::array<std::string_view, 16> kCopies = {
      "mov",    "movq",   "movd",  "movzx", "movups",   "movaps",   "movupd",  "movapd",
      "movdqu", "movdqa", "movsb", "movsq", "movdqu64", "movdqa64", "movdqu8", "movntdq"};
  const auto is_high_byte = [](const Operand& operand) { return operand.is_high_byte; };
  return std::ranges::count(kCopies, operation.mnemonic.substr(operation.is_vex ? 1 : 0)) > 0 &&
         !operation.is_unusual && std::ranges::none_of(operation.operands, is_high_byte);
}

void note_data_flow(const Operation& operation, TracedInstruction& traced) {
  constexpr uint64_t kFirstVector = uint64_t{1} << kRegisterCount;
  constexpr uint64_t kFlags = kFirstVector << 32;
  constexpr uint64_t kMasks = kFlags << 1;
  traced.is_plain_copy = is_plain_copy(operation);
  traced.sources = traced.instruction.reads;
  traced.destinations = traced.instruction.writes;
  for (const Operand& operand : operation.operands) {
    if (operand.kind != Operand::Kind::kVector) continue;
    if (operand.reads) traced.sources |= kFirstVector << operand.number;
    if (operand.writes) traced.destinations |= kFirstVector << operand.number;
  }
  if (operation.flags_read != 0) traced.sources |= kFlags;
  if (operation.flags_written != 0) traced.destinations |= kFlags;
  if (operation.mnemonic.starts_with('k')) traced.sources |= kMasks;
  const size_t count = operation.visible_count;
  if (count < 2) return;
  const Operand& first = operation.operands.front();
  if (operation.is_unusual && first.kind == Operand::Kind::kOther && first.writes)
    traced.destinations |= kMasks;
  // A register xor itself is zero, whatever it held.
  const Operand& left = operation.operands[count - 2];
  const Operand& right = operation.operands[count - 1];
  if (operation.mnemonic.find("xor") != std::string_view::npos &&
      left.kind == Operand::Kind::kVector && right.kind == left.kind && left.number == right.number)
    traced.sources = 0;
}

}  // namespace

TracedInstruction::TracedInstruction(ByteView code, uint64_t address)
    : operands(memory_operands(code, address)) {
  const auto decoded = decode(code, address);
  if (!decoded) fail("the code at {:#x} does not decode", address);
  instruction = *decoded;
  bytes.assign(code.begin(), code.begin() + instruction.length);
  for (const MemoryOperand& operand : operands) {
    for (const auto reg : {operand.base, operand.index, operand.bit_number})
      registers |= reg ? mask_of(*reg) : 0;
    if (operand.mask) wide_registers.push_back(*operand.mask);
    if (operand.kind == Kind::kGathered) wide_registers.push_back(operand.indexes);
    is_repeated |= operand.kind == Kind::kRepeated;
  }
  notable_registers = notable_registers_of(instruction);
  note_data_flow(decode_operation(code, address).value_or(Operation()), *this);
}

size_t TracedInstruction::words_logged() const {
  size_t words = std::popcount(registers) + (is_repeated ? 2 : 0);
  for (const WideRegister reg : wide_registers) words += words_of(reg);
  return words;
}

RegisterMask TracedInstruction::values_logged() const {
  const RegisterMask touched = instruction.reads | instruction.writes | registers;
  if (instruction.flow == Flow::kNext || instruction.flow == Flow::kConditionalJump) return touched;
  if (instruction.flow == Flow::kReturn) return touched | mask_of(kRax);
  return touched | mask_of(kRdi) | mask_of(kRsi) | mask_of(kRdx) | mask_of(kRsp);
}

void Trace::clear() {
  blocks.clear();
  accesses.clear();
  values.clear();
  instruction_count = 0;
  is_whole = true;
}

std::vector<uint64_t> Trace::instruction_addresses() const {
  std::vector<uint64_t> addresses;
  for (const Block* block : blocks) {
    for (const TracedInstruction& traced : *block) addresses.push_back(traced.instruction.address);
  }
  return addresses;
}

void Trace::add_accesses(const TracedInstruction& traced, uint32_t step,
                         std::span<const uint64_t> logged, uint64_t tls_base) {
  const auto value = [&](std::optional<Register> reg) {
    return reg ? logged[std::popcount<RegisterMask>(traced.registers & (mask_of(*reg) - 1))] : 0;
  };
  size_t next = std::popcount(traced.registers);
  const auto take = [&](WideRegister reg) {
    return ByteView(
        reinterpret_cast<const uint8_t*>(&logged[std::exchange(next, next + words_of(reg))]),
        reg.size);
  };
  for (size_t index = 0; index < traced.operands.size(); ++index) {
    const MemoryOperand& operand = traced.operands[index];
    const auto add = [&](uint64_t offset, uint64_t size) {
      const Address start((operand.is_32_bit ? static_cast<uint32_t>(offset) : offset) +
                          (operand.is_thread_local ? tls_base : 0));
      accesses.push_back({step,
                          static_cast<uint8_t>(index),
                          operand.reads,
                          operand.writes,
                          {start, start + size}});
    };
    const uint64_t index_value =
        operand.kind == Kind::kTable ? value(operand.index) & 0xff : value(operand.index);
    uint64_t address = value(operand.base) + index_value * operand.scale + operand.displacement;
    if (operand.kind == Kind::kBitString) {
      const int unused_bits = 64 - static_cast<int>(operand.size) * 8;
      const int64_t bit =
          static_cast<int64_t>(value(operand.bit_number) << unused_bits) >> unused_bits;
      address += (bit >> 3) & -static_cast<int64_t>(operand.size);
    }
    if (operand.kind == Kind::kRepeated) {
      const uint64_t after = logged[logged.size() - (operand.base == kRsi ? 2 : 1)];
      if (after > address) add(address, after - address);
      if (after < address) add(after + operand.size, address - after);
      continue;
    }
    const ByteView mask = operand.mask ? take(*operand.mask) : ByteView();
    const ByteView indexes = operand.kind == Kind::kGathered ? take(operand.indexes) : ByteView();
    for (size_t element = 0; element < operand.element_count; ++element) {
      if (!is_selected(operand, mask, element)) continue;
      if (!indexes.empty()) {
        add(address + signed_element(indexes, element, operand.index_size) * operand.scale,
            operand.size);
      } else if (element > 0 && is_selected(operand, mask, element - 1)) {
        accesses.back().range.end = accesses.back().range.end + operand.size;
      } else {
        add(address + element * operand.size, operand.size);
      }
    }
  }
}

}  // namespace microflow
