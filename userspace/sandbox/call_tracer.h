#pragma once

#include <map>
#include <optional>

#include "replay/block_copier.h"
#include "replay/call_memory.h"

namespace microflow {

// A trace ends at whichever it reaches first.
struct TraceLimit {
  // As many as the runner has room for.
  static constexpr uint64_t kMostWords = 20 << 20;

  // One for each block, and for each register that an address comes from.
  uint64_t words = 4 << 20;
  uint64_t instructions = UINT64_MAX;
};

// Traces the calls of a workload. A trace is valid until the next one is made.
class CallTracer {
 public:
  explicit CallTracer(const Workload& workload, TraceDetail detail = TraceDetail::kAccesses,
                      TraceLimit limit = {});

  // Both fail, with the reason, if the call cannot be traced or gives another result when it is.
  const Trace& trace(const CheckedCall& call);
  // The reference, by the trap flag. It has no accesses that depend on vector or mask registers.
  const Trace& step(const CheckedCall& call);

 private:
  void start(const CheckedCall& call);
  // Returns the log.
  std::vector<uint64_t>& run(const CheckedCall& call, Address entry);
  void read_log(Address end);
  uint64_t take_count();
  ByteView code_at(Address address);

  const Workload& workload_;
  TraceDetail detail_;
  uint64_t most_instructions_;
  // Past its end there is nothing, so a call that logs too much faults there.
  AddressRange log_range_;
  std::optional<CallMemory> memory_;
  std::optional<BlockCopier> copier_;
  bool is_clean_ = false;
  std::map<Address, Bytes> code_;  // read from the runner, by page
  std::map<uint64_t, Block> single_steps_;
  std::vector<uint64_t> log_;
  Trace trace_;
};

}  // namespace microflow
