// Joins a call's timeline to its loops and its source: the graph as it is stored and drawn.
#pragma once

#include "mfir/studied_call.h"

namespace microflow {

// At most `most_steps`, around the longest critical wait that `focus` is the culprit of.
CallGraph graph_of(const StudiedCall& call, std::optional<CodeIndex> focus, uint32_t most_steps);

}  // namespace microflow
