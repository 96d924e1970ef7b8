#include "sandbox/process/call_loop.h"

#include "sandbox/process/trap.h"

namespace microflow {

CallEnd run_call(RunnerProcess& runner, const CallStart& input, int64_t limit_ns,
                 const TrapHandler& on_trap) {
  CallEnd end;
  for (RunnerProcess::Slot slot = runner.call(input);; slot = runner.resume()) {
    const RunnerProcess::BatchResult result = runner.submit(limit_ns);
    end.frame = runner.frame(slot);
    if (result.ending == RunnerProcess::Ending::kDone) return end;
    end.failure = result.ending == RunnerProcess::Ending::kTrapped
                      ? on_trap(end.frame.trap)
                      : describe_failed_batch(result, limit_ns);
    if (end.failure) return end;
  }
}

Verdict why_call_stopped(const RunnerProcess& runner, const RunnerProcess::BatchResult& result,
                         int64_t limit_ns, MemorySource& memory) {
  if (result.ending != RunnerProcess::Ending::kTrapped)
    return describe_failed_batch(result, limit_ns);
  return describe_trap(runner.frame_of_step(result.steps_done).trap, memory);
}

}  // namespace microflow
