// Splits production's p99 into what the inputs, the machine's state and the operating system add.
#pragma once

#include "model/results/replay_result.h"

namespace microflow {

// Nothing unless production and `fitted` both have enough calls for a p99. `hot` is the scenario
// `best`, and the fit aimed at production's own latencies.
std::optional<TailSplit> split_tail(const FunctionSummary& production, const Distribution& hot,
                                    const Distribution& fitted);

}  // namespace microflow
