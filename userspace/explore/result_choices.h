// An optimiser turns `if (x == 7) return 1; else return 0;` into a setcc, and a switch into a
// table. Those are paths to whoever wrote the source, so a few such choices count as decisions.
#pragma once

#include "explore/evaluator.h"
#include "explore/machine.h"
#include "recording/model.h"

namespace microflow {

// After the function has returned.
void decide_result(Machine& machine, const Function& function, const Input& input);

}  // namespace microflow
