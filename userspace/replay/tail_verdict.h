#pragma once

#include "recording/replay_result.h"

namespace microflow {

// For a replay of that one call. `verdict` is that of its check in this replay.
TailVerdict judge_tail(const Tail& tail, const Verdict& verdict, const FunctionReplay& replayed);

}  // namespace microflow
