#pragma once

#include "model/model.h"
#include "sandbox/process/memory_source.h"
#include "sandbox/process/runner_process.h"

namespace microflow {

// Why a call did not return, in words.
Verdict describe_trap(const runner::Trap& trap, MemorySource& memory);
Verdict describe_failed_batch(const RunnerProcess::BatchResult& result, int64_t limit_ns);

}  // namespace microflow
