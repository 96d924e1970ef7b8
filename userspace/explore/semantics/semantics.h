// What instructions do to a Machine. A unit test holds each of them against the real CPU.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "explore/machine.h"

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
// Null if there is none. Branches have none: following them is the caller's job.
const Semantics* semantics_of(const Operation& operation);

// Without `semantics`, what it writes becomes unknown.
void execute(Machine& machine, const Operation& operation, const Semantics* semantics);

}  // namespace microflow
