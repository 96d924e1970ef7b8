#include "symbolic/semantics/machine.h"

#include <algorithm>

#include "symbolic/semantics/indexed_memory.h"

namespace microflow {
namespace {

using OperandKind = Operand::Kind;

Register register_of(const Operand& operand) { return static_cast<Register>(operand.number); }

}  // namespace

bool Machine::observe(Register reg, uint64_t value) {
  std::optional<Word>& word = general_[reg];
  if (word && word->bits == value) return true;
  const bool was_input = word && word->term != nullptr;
  word = Word(value, 64);
  return !was_input;
}

Word Machine::known(std::optional<Word> word, unsigned width) {
  has_met_unknown_ |= !word;
  has_met_input_ |= word && word->term != nullptr;
  return word.value_or(Word(0, width));
}

Word Machine::general(Register reg, unsigned width) {
  const std::optional<Word>& word = general_[reg];
  return known(word && width < 64 ? bits_of(*word, 0, width) : word, width);
}

void Machine::set_general(Register reg, Word word) {
  if (word.width < 32) word = joined(bits_of(general(reg), word.width, 64 - word.width), word);
  general_[reg] = has_met_unknown_ ? std::nullopt : std::optional(zero_extended(word, 64));
}

Word Machine::address_of(const Operand& operand, unsigned width) {
  Word address(operand.value + (operand.is_thread_local ? tls_base : 0), width);
  if (operand.base) address = general(*operand.base, width) + address;
  if (operand.index)
    address = address + general(*operand.index, width) * address.like(operand.scale);
  return address;
}

Address Machine::touch(Word address, uint64_t size, bool writes) {
  const Address start(address.bits);
  touches.push_back({{start, start + size}, writes, address.term, decisions.list().size()});
  return start;
}

Word Machine::load(Word address, unsigned size) {
  const Address start = touch(address, size, false);
  return known(address.term != nullptr ? load_indexed(memory, decisions, address, size)
                                       : memory.read(start, size),
               8 * size);
}

void Machine::store(Word address, Word word) {
  const Address start = touch(address, word.width / 8, true);
  if (has_met_unknown_) {
    for (int index = 0; index < word.width / 8; ++index) memory.at(start + index) = {};
  } else if (address.term != nullptr) {
    store_indexed(memory, decisions, address, word);
  } else {
    memory.write(start, word);
  }
}

Word Machine::read(const Operand& operand, unsigned width) {
  switch (operand.kind) {
    case OperandKind::kGeneral:
      if (operand.is_high_byte) return bits_of(general(register_of(operand), 16), 8, 8);
      return general(register_of(operand), operand.width());
    case OperandKind::kMemory: return load(address_of(operand), operand.size);
    case OperandKind::kImmediate: return {operand.value, width != 0 ? width : 64};
    default: return known(std::nullopt, 64);
  }
}

void Machine::write(const Operand& operand, Word word) {
  if (operand.kind == OperandKind::kMemory) return store(address_of(operand), word);
  const Register reg = register_of(operand);
  set_general(reg, operand.is_high_byte ? joined(word, general(reg, 8)) : word);
}

Machine::VectorCells Machine::read_cells(const Operand& operand) {
  VectorCells cells;
  cells.fill(kZeroCell);
  if (operand.kind == OperandKind::kVector) {
    std::copy_n(vectors.at(operand.number).begin(), operand.size, cells.begin());
  } else if (operand.kind == OperandKind::kMemory && operand.size > kWord) {
    const Word address = address_of(operand);
    const Address start = touch(address, operand.size, false);
    pin(address);
    for (size_t index = 0; index < operand.size; ++index)
      cells.at(index) = memory.at(start + index);
  } else {
    spread(read(operand), {cells.data(), operand.size});
  }
  return cells;
}

void Machine::write_cells(const Operand& operand, const VectorCells& cells, bool clears_rest) {
  const auto cell = [&](size_t index) {
    has_met_input_ |= cells.at(index).term != nullptr;
    return has_met_unknown_ ? Cell() : cells[index];
  };
  if (operand.kind == OperandKind::kVector) {
    VectorCells& reg = vectors.at(operand.number);
    if (clears_rest) reg.fill(kZeroCell);
    for (size_t index = 0; index < operand.size; ++index) reg[index] = cell(index);
  } else if (operand.kind == OperandKind::kMemory) {
    const Word address = address_of(operand);
    const Address start = touch(address, operand.size, true);
    pin(address);
    for (size_t index = 0; index < operand.size; ++index) memory.at(start + index) = cell(index);
  } else {
    for (size_t index = 0; index < operand.size; ++index) cell(index);
    write(operand, known(word_in({cells.data(), operand.size}), operand.width()));
  }
}

bool Machine::test(Word condition, DecisionKind kind) {
  return has_met_unknown_ ? condition.bits != 0 : decisions.test(condition, kind);
}

uint64_t Machine::pin(Word word, DecisionKind kind) {
  return has_met_unknown_ ? word.bits : decisions.pin(word, kind);
}

void Machine::note_null_test(Word word) {
  if (word.width == 64 && word.term == nullptr && word.bits >= kPageSize)
    null_tests.push_back({Address(word.bits), touches.size()});
}

void Machine::approximate_reading(const Operand& operand) {
  const auto meet = [&](const Cell& cell) { has_met_input_ |= cell.term != nullptr; };
  if (operand.kind == OperandKind::kMemory) {
    const Word address = address_of(operand);
    const Address start = touch(address, operand.size, operand.writes);
    for (size_t index = 0; index < operand.size; ++index) {
      if (operand.reads) meet(memory.at(start + index));
      if (operand.writes) memory.at(start + index) = {};
    }
  } else if (operand.kind == OperandKind::kVector && operand.reads) {
    std::for_each_n(vectors.at(operand.number).begin(), operand.size, meet);
  } else if (operand.kind == OperandKind::kGeneral && operand.reads) {
    read(operand);
  }
}

void Machine::approximate(const Operation& operation) {
  for (const Flag which : kFlags) {
    if ((operation.flags_read & mask_of(which)) != 0) flag(which);
  }
  for (const Operand& operand : operation.operands) approximate_reading(operand);
  has_met_unknown_ = true;
  for (const Operand& operand : operation.operands) {
    if (operand.writes && operand.kind == OperandKind::kGeneral) forget(register_of(operand));
    if (operand.writes && operand.kind == OperandKind::kVector) vectors.at(operand.number) = {};
  }
  if (operation.mnemonic.find("rstor") != std::string_view::npos) vectors = {};
  flags.forget(operation.flags_written);
}

}  // namespace microflow
