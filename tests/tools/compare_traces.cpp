// compare-traces RECORDING [CALLS]: traces recorded calls both ways, and prints for each function
// how many agreed and how long each way took. Exits with 1 if any differ.
#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "base/clock.h"
#include "os/cpu_set.h"
#include "recording/summary.h"
#include "sandbox/call_tracer.h"
#include "sandbox/recorded_memory.h"

namespace microflow {
namespace {

// The reference cannot see vector and mask registers.
std::vector<Access> plain_accesses(const Trace& trace) {
  std::vector<bool> is_plain;
  for (const Block* block : trace.blocks) {
    for (const TracedInstruction& traced : *block)
      is_plain.push_back(traced.wide_registers.empty());
  }
  std::vector<Access> accesses = trace.accesses;
  std::erase_if(accesses, [&](const Access& access) { return !is_plain.at(access.step); });
  return accesses;
}

bool compare(Recording& recording, FunctionSummary& summary, size_t most) {
  std::erase_if(summary.calls, [](const Call& call) { return !can_be_timed(call.verdict.status); });
  summary.calls.resize(std::min(summary.calls.size(), most));
  RecordedObjects objects(recording);
  RecordedMemory memory(objects, recording.mappings(summary.calls.at(0).space));
  Sandbox sandbox;
  std::deque<CheckedCall> calls;
  Workload workload{&memory};
  for (Call& call : summary.calls) {
    call.pages = recording.pages(call.id);
    workload.calls.push_back(
        &calls.emplace_back(check_call(sandbox, memory, summary.function, call)));
  }
  workload.code = sandbox.code_used();

  CallTracer copying(workload);
  CallTracer stepping(workload);
  // Each starts its process at its first call, which neither way should be charged for.
  copying.trace(calls.front());
  stepping.step(calls.front());
  size_t agreed = 0;
  uint64_t instructions = 0;
  int64_t copying_ns = 0;
  int64_t stepping_ns = 0;
  for (const CheckedCall& call : calls) {
    const int64_t began_ns = monotonic_ns();
    const Trace& copied = copying.trace(call);
    const int64_t between_ns = monotonic_ns();
    const Trace& stepped = stepping.step(call);
    copying_ns += between_ns - began_ns;
    stepping_ns += monotonic_ns() - between_ns;
    instructions += stepped.instruction_count;
    agreed += copied.is_whole &&
              copied.instruction_addresses() == stepped.instruction_addresses() &&
              plain_accesses(copied) == stepped.accesses;
  }
  fmt::print("{} calls {} agreed {} instructions {} copying_ns {} stepping_ns {}\n",
             summary.function.symbol, calls.size(), agreed, instructions, copying_ns, stepping_ns);
  return agreed == calls.size();
}

}  // namespace
}  // namespace microflow

int main(int argc, char** argv) try {
  using namespace microflow;
  if (argc < 2) return 2;
  Recording recording(argv[1]);
  const ScopedPin pin(::sched_getcpu());
  bool all_agree = true;
  for (FunctionSummary& summary : summarize(recording)) {
    all_agree &=
        compare(recording, summary, argc > 2 ? std::strtoul(argv[2], nullptr, 10) : SIZE_MAX);
  }
  return all_agree ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
