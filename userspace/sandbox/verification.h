// Decides whether a call, run again, does what it did in production. The recorder's shadow runs
// and a replay's first pass are both this.
//
// Without a declared type we do not know which registers are results, and BPF cannot see the SSE
// registers at all. So each call runs twice, the second time with other values in rax and in the
// unseen SSE registers. Bytes of rax that come back as they went in are no result; any other
// difference between the two runs means that the call has an input we did not capture.
#pragma once

#include <vector>

#include "recording/model.h"
#include "replay/sandbox.h"

namespace microflow {

inline constexpr uint64_t kLineSize = 64;
// Bit N stands for line N of a page.
using LineMask = uint64_t;

LineMask differing_lines(const PageBytes& a, const PageBytes& b);

struct ExpectedBytes {
  Address address;
  Bytes bytes;
};

struct NeededPage {
  Page fetched;
  std::shared_ptr<const PageBytes> at_entry;
  LineMask changed = 0;  // by the call
};

// All that is needed to run a call again without faults, and to check it again cheaply.
struct CheckedCall {
  Verdict verdict;
  runner::CallInput input{};
  std::vector<NeededPage> pages;
  ReturnRegisters returned{};
  ReturnRegisters return_mask{};
  std::vector<ExpectedBytes> outputs;
  int64_t limit_ns = 0;
  bool emulates_system_calls = false;
  bool has_moved_pointers = false;  // among its results, to another build's constants

  bool returned_rightly(const runner::CallOutput& output) const;
};

CheckedCall check_call(Sandbox& sandbox, MemorySource& memory, const Function& function,
                       const Call& call);

runner::CallInput input_of(const Call& call);

}  // namespace microflow
