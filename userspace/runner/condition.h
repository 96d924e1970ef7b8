// Puts the caches, the TLB and the branch predictors in a chosen state before a call.
#pragma once

#include <cstdint>

namespace microflow::runner {

// Carries out a list of Actions.
void condition(const uint64_t* words, uint64_t count);

}  // namespace microflow::runner
