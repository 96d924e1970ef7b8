// Takes a program's data out of what was recorded of it, and leaves the timings.
#pragma once

#include <string_view>

#include "recording/summary.h"

namespace microflow {

// Each takes out all that the one before it does. The arguments are in the memory too, so they
// cannot go without it.
enum class Strip : uint8_t { kNothing, kMemory, kArguments };

// "memory", "args" or "memory,args".
Strip parse_strip(std::string_view text);
const char* name_of(Strip level);

// A run that has been stripped has a label of this name.
inline constexpr const char* kStrippedLabel = "stripped";

// Clears the general registers that hold no argument or result.
void clear_other_registers(Call& call, const Function& function);

// Changes the function's signature and notes, the run's mode and labels, and the calls.
void strip(FunctionSummary& summary, Strip level);

}  // namespace microflow
