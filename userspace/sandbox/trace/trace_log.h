// The instrumented copies of a call's code in one runner, and the log that they write there.
#pragma once

#include <vector>

#include "sandbox/trace/block_copier.h"

namespace microflow {

// A trace ends at whichever of these limits it reaches first.
struct TraceLimit {
  // As many as the runner has room for.
  static constexpr uint64_t kMostWords = 20 << 20;

  // The log's size. Each block takes one word, and so does each register that an address comes
  // from.
  uint64_t words = 4 << 20;
  uint64_t instructions = UINT64_MAX;
};

class TraceLog {
 public:
  TraceLog(RunnerProcess& runner, BlockCopier::CodeReader read_code, TraceDetail detail,
           TraceLimit limit);

  BlockCopier& copier() { return copier_; }
  const BlockCopier& copier() const { return copier_; }

  // Empties the log for the next call.
  void clear();
  // Whether the call stopped at one of the copier's breakpoints. If so, it can now go on.
  bool serve(const runner::Trap& trap);
  // Whether the call stopped because the log is full.
  bool is_overflow(const runner::Trap& trap) const;

  // Copies the log out of the runner, however the call ended. The methods below read that copy.
  void fetch();
  const std::vector<uint64_t>& words() const { return words_; }
  // With TraceDetail::kCount.
  uint64_t instruction_count() const { return instruction_count_; }
  // Turns the log into a trace. It cannot read TraceDetail::kValues. Pass false for `is_whole` if
  // the log overflowed.
  void decode(uint64_t tls_base, bool is_whole, Trace& trace) const;

 private:
  RunnerProcess& runner_;
  TraceDetail detail_;
  uint64_t most_instructions_;
  // Nothing is mapped past its end, so a call that logs too much faults there.
  AddressRange range_;
  BlockCopier copier_;
  std::vector<uint64_t> words_;
  uint64_t instruction_count_ = 0;
};

}  // namespace microflow
