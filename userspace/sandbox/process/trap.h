#pragma once

#include "recording/model.h"
#include "replay/memory_source.h"
#include "replay/runner_process.h"

namespace microflow {

// Why a call did not return, in words.
Verdict describe_trap(const runner::Trap& trap, MemorySource& memory);
Verdict describe_failed_batch(const RunnerProcess::BatchResult& result, int64_t limit_ns);

}  // namespace microflow
