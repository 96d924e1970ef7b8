// Traces calls that have been checked, with all their memory mapped.
#pragma once

#include <map>
#include <optional>

#include "sandbox/call_memory.h"
#include "sandbox/trace/trace_log.h"

namespace microflow {

// Traces the calls of a workload. A trace is valid until the next one is made.
class CallTracer {
 public:
  explicit CallTracer(const Workload& workload, TraceDetail detail = TraceDetail::kAccesses,
                      TraceLimit limit = {});

  // This and step() fail, with the reason, if the call cannot be traced or gives another result
  // when traced.
  const Trace& trace(const CheckedCall& call);
  // How many instructions the last traced call runs in all, even if its trace was cut short.
  uint64_t instruction_count(const CheckedCall& call);
  // Traces by single-stepping with the trap flag, as a reference for trace(). It leaves out
  // accesses that depend on vector or mask registers.
  const Trace& step(const CheckedCall& call);

 private:
  void start(const CheckedCall& call);
  // Leaves the call's log in `log_`. Returns false if that overflowed.
  bool run(const CheckedCall& call, Address entry);
  ByteView code_at(Address address);

  const Workload& workload_;
  TraceDetail detail_;
  TraceLimit limit_;
  std::optional<CallMemory> memory_;
  std::optional<TraceLog> log_;
  bool is_clean_ = false;
  std::map<Address, Bytes> code_;  // read from the runner, by page
  std::map<uint64_t, Block> single_steps_;
  Trace trace_;
};

}  // namespace microflow
