// Loads and stores at addresses that depend on the inputs.
//
// The address is split into base + stride * index. If the index has few enough values, a load
// becomes a look-up in a table of all the entries, and a store updates each entry conditionally.
// Otherwise the range that the address falls in, or the address itself, is recorded as a decision.
// Neither method is an approximation.
#pragma once

#include "symbolic/semantics/decisions.h"
#include "symbolic/semantics/shadow_memory.h"

namespace microflow {

std::optional<Word> load_indexed(ShadowMemory& memory, Decisions& decisions, Word address,
                                 unsigned size);
void store_indexed(ShadowMemory& memory, Decisions& decisions, Word address, Word value);

}  // namespace microflow
