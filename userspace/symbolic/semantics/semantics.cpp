#include "symbolic/semantics/semantics.h"

namespace microflow {

const SemanticsTable& all_semantics() {
  static const SemanticsTable kTable = [] {
    SemanticsTable table;
    add_integer_semantics(table);
    add_bit_semantics(table);
    add_string_semantics(table);
    add_vector_moves(table);
    add_vector_arithmetic(table);
    return table;
  }();
  return kTable;
}

const Semantics* semantics_of(const Operation& operation) {
  std::string_view name = operation.mnemonic.substr(operation.is_vex ? 1 : 0);
  if (operation.condition)
    name = name.starts_with("set") ? "setcc" : name.starts_with("cmov") ? "cmovcc" : "";
  // Drop a string instruction's size suffix. Otherwise movsd would clash with the SSE instruction.
  if (operation.is_string) name.remove_suffix(1);
  const auto found = all_semantics().find(name);
  return found == all_semantics().end() || operation.is_unusual ? nullptr : &found->second;
}

void execute(Machine& machine, const Operation& operation, const Semantics* semantics) {
  machine.begin_instruction();
  if (semantics == nullptr) return machine.approximate(operation);
  (*semantics)(machine, operation);
  if (machine.has_met_unknown()) machine.flags.forget(operation.flags_written);
}

}  // namespace microflow
