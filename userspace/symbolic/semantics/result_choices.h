// Splits a path by branchless choices of its return value. An optimiser turns
// `if (x == 7) return 1; else return 0;` into a setcc, and a switch into a table. The programmer
// still thinks of those as separate paths, so a few such choices count as decisions.
#pragma once

#include "model/model.h"
#include "symbolic/semantics/machine.h"
#include "symbolic/terms/evaluator.h"

namespace microflow {

// Call this after the function has returned.
void decide_result(Machine& machine, const Function& function, const Input& input);

}  // namespace microflow
