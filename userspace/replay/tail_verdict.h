#pragma once

#include "model/results/replay_result.h"

namespace microflow {

// Decides from a replay of one slow call whether its input or its environment made it slow.
// `verdict` is that of its check in this replay.
TailVerdict judge_tail(const Tail& tail, const Verdict& verdict, const FunctionReplay& replayed);

}  // namespace microflow
