// The one loop that takes a call to its end in a runner. Checking, tracing and the search for a
// held call's pages differ only in how they deal with its traps. Timing queues many calls at once
// and allows no traps, so it shares only why_call_stopped().
#pragma once

#include <functional>
#include <optional>

#include "sandbox/process/memory_source.h"

namespace microflow {

struct CallEnd {
  runner::CallFrame frame{};
  std::optional<Verdict> failure;  // nothing if it returned
};

// Returns nothing if it has dealt with the trap, so that the call can go on.
using TrapHandler = std::function<std::optional<Verdict>(const runner::Trap&)>;

// `limit_ns` is the CPU time that the call may use between two traps.
CallEnd run_call(RunnerProcess& runner, const CallStart& input, int64_t limit_ns,
                 const TrapHandler& on_trap);

// Explains a batch of steps that did not run to its end.
Verdict why_call_stopped(const RunnerProcess& runner, const RunnerProcess::BatchResult& result,
                         int64_t limit_ns, MemorySource& memory);

}  // namespace microflow
