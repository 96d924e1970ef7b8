// Takes a program's data out of what was recorded of it, and leaves the timings.
#pragma once

#include <string_view>

#include "model/summary.h"

namespace microflow {

// "memory", "args" or "memory,args".
Strip parse_strip(std::string_view text);

// Clears the general registers that hold no argument or result.
void clear_other_registers(Call& call, const Function& function);

// Changes the function's signature and notes, the run's mode, and the calls.
void strip(FunctionSummary& summary, Strip level);

}  // namespace microflow
