// The string instructions. Only ascending addresses are modelled, since the ABI keeps the direction
// flag clear.
#include "symbolic/semantics/semantics.h"

namespace microflow {
namespace {

constexpr uint64_t kMostRepetitions = 1 << 18;

// `step` processes one element, given its size.
Semantics repeated(void (*step)(Machine&, unsigned), bool moves_source) {
  return [=](Machine& machine, const Operation& op) {
    using Repeat = Operation::Repeat;
    const bool is_once = op.repeat == Repeat::kOnce;
    const uint64_t count = is_once ? 1 : machine.pin(machine.general(kRcx));
    uint64_t done = 0;
    for (bool goes_on = true; done < count && goes_on; ++done) {
      if (done == kMostRepetitions) machine.known(std::nullopt, 1);
      if (machine.has_met_unknown()) break;
      step(machine, op.size);
      if (moves_source) machine.set_general(kRsi, machine.general(kRsi) + op.size);
      machine.set_general(kRdi, machine.general(kRdi) + op.size);
      if (op.repeat == Repeat::kWhileEqual || op.repeat == Repeat::kWhileUnequal)
        goes_on = machine.test(machine.flag(Flag::kZero)) == (op.repeat == Repeat::kWhileEqual);
    }
    if (!is_once) machine.set_general(kRcx, Word(count - done, 64));
  };
}

Address pinned_element(Machine& machine, Register reg, unsigned size, bool writes) {
  machine.set_general(reg, Word(machine.pin(machine.general(reg)), 64));
  return machine.touch(machine.general(reg), size, writes);
}

// Copies byte by byte, so that unknown padding does not make the other bytes unknown.
void copy_element(Machine& machine, unsigned size) {
  const Address from = pinned_element(machine, kRsi, size, false);
  const Address to = pinned_element(machine, kRdi, size, true);
  std::array<Cell, kWord> cells;
  for (unsigned index = 0; index < size; ++index) cells.at(index) = machine.memory.at(from + index);
  for (unsigned index = 0; index < size; ++index) machine.memory.at(to + index) = cells.at(index);
}

void store_element(Machine& machine, unsigned size) {
  machine.memory.write(pinned_element(machine, kRdi, size, true), machine.general(kRax, 8 * size));
}

void compare_elements(Machine& machine, unsigned size) {
  const Word a = machine.load(machine.general(kRsi), size);
  machine.flags.set_by_difference(a, machine.load(machine.general(kRdi), size));
}

void scan_element(Machine& machine, unsigned size) {
  machine.flags.set_by_difference(machine.general(kRax, 8 * size),
                                  machine.load(machine.general(kRdi), size));
}

}  // namespace

void add_string_semantics(SemanticsTable& table) {
  table["movs"] = repeated(copy_element, true);
  table["stos"] = repeated(store_element, false);
  table["cmps"] = repeated(compare_elements, true);
  table["scas"] = repeated(scan_element, false);
}

}  // namespace microflow
