// Operand helpers shared by vector_moves.cpp and vector_arithmetic.cpp.
#pragma once

#include "symbolic/semantics/semantics.h"

namespace microflow {

inline constexpr size_t kLaneSize = 16;

// The sources of a vector instruction. The first is also the destination, except in a VEX form.
struct VectorSources {
  Machine::VectorCells a;
  Machine::VectorCells b;
  uint8_t immediate = 0;
  size_t size = 0;  // of the destination

  VectorSources(Machine& machine, const Operation& op) : size(op.operands[0].size) {
    size_t count = op.visible_count;
    if (op.operands[count - 1].kind == Operand::Kind::kImmediate)
      immediate = op.operands[--count].value;
    b = machine.read_cells(op.operands[count - 1]);
    const bool is_store = count == 2 && op.operands[0].kind != Operand::Kind::kVector;
    a = count < 2 || is_store ? b : machine.read_cells(op.operands[count - 2]);
  }
};

// Makes the semantics of an instruction from `fill`, which computes its result from its sources.
template <typename Fill>
Semantics fills_vector(const Fill& fill) {
  return [=](Machine& machine, const Operation& op) {
    Machine::VectorCells result;
    result.fill(kZeroCell);
    fill(machine, op, VectorSources(machine, op), result);
    machine.write_cells(op.operands[0], result, op.is_vex);
  };
}

inline Word element_of(Machine& machine, const Machine::VectorCells& cells, size_t offset,
                       size_t size) {
  return machine.known(word_in({&cells.at(offset), size}), 8 * size);
}

inline void set_element(Machine::VectorCells& cells, size_t offset, Word word) {
  spread(word, {&cells.at(offset), word.width / 8U});
}

}  // namespace microflow
