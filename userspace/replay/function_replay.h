#pragma once

#include "replay/replayer.h"

namespace microflow {

// Checks, traces, fits and times the calls of `replayed.production`. With --binary, it times two
// builds on them.
void replay_function(ReplayContext& context, FunctionReplay& replayed, ReplayResult& result);

}  // namespace microflow
