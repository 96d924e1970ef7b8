// Builds the dependence graph that is stored and drawn, by joining a call's timeline with its loops
// and source positions.
#pragma once

#include "explain/analysis/studied_call.h"

namespace microflow {

// Returns at most `most_steps` steps, centred on the longest critical-path wait that the
// instruction `focus` caused.
CallGraph graph_of(const StudiedCall& call, std::optional<CodeIndex> focus, uint32_t most_steps);

}  // namespace microflow
