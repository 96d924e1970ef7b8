// Loads and stores at addresses that depend on the inputs.
//
// An address is taken apart into base + stride * index. If the index has few enough values, a load
// is a look-up in a table of them all, and a store changes each entry on a condition. Otherwise the
// stretch that it falls in, or the address itself, becomes a decision. Both ways are exact.
#pragma once

#include "explore/decisions.h"
#include "explore/shadow_memory.h"

namespace microflow {

std::optional<Word> load_indexed(ShadowMemory& memory, Decisions& decisions, Word address,
                                 unsigned size);
void store_indexed(ShadowMemory& memory, Decisions& decisions, Word address, Word value);

}  // namespace microflow
