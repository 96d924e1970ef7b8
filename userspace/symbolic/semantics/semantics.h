// The symbolic semantics of x86 instructions: what each does to a Machine. A unit test checks every
// one against the real CPU.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "symbolic/semantics/machine.h"

namespace microflow {

using Semantics = std::function<void(Machine&, const Operation&)>;
// By mnemonic, without the v of a VEX form.
using SemanticsTable = std::map<std::string, Semantics, std::less<>>;

void add_integer_semantics(SemanticsTable& table);
void add_bit_semantics(SemanticsTable& table);
void add_string_semantics(SemanticsTable& table);
void add_vector_moves(SemanticsTable& table);
void add_vector_arithmetic(SemanticsTable& table);

const SemanticsTable& all_semantics();
// Returns null for an unsupported instruction, and for branches, which the caller must follow.
const Semantics* semantics_of(const Operation& operation);

// If `semantics` is null, everything that the instruction writes becomes unknown.
void execute(Machine& machine, const Operation& operation, const Semantics* semantics);

}  // namespace microflow
