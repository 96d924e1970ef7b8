// Decides whether a call, run again, does what it did in production. The recorder's shadow runs and
// a replay's first pass both use this.
//
// Without a declared type we do not know which registers are results, and BPF cannot see the SSE
// registers at all. So each call runs twice, the second time with other values in rax and in the
// unseen SSE registers. Bytes of rax that come back as they went in are not part of the result. Any
// other difference between the two runs means that the call has an input we did not capture.
//
// A third run is traced. It shows which stack is the call's own, and what the call's path depends
// on.
#pragma once

#include <vector>

#include "model/model.h"
#include "sandbox/output_check.h"
#include "sandbox/sandbox.h"
#include "sandbox/shortcuts.h"
#include "sandbox/work_check.h"

namespace microflow {

LineMask differing_lines(const PageBytes& a, const PageBytes& b);

struct NeededPage {
  Page fetched;
  std::shared_ptr<const PageBytes> at_entry;
  LineMask changed = 0;             // the lines that the call changes
  LineMask touched = ~LineMask{0};  // those that it reads or writes; all of them if that is unknown
  bool is_written = false;
  bool is_for_other_clock = false;  // only the run with another clock went there
};

// All that is needed to run a call again without faults, and to check it again cheaply.
struct CheckedCall {
  Verdict verdict;
  CallStart input{};
  std::vector<NeededPage> pages;
  ReturnRegisters returned{};
  ReturnRegisters return_mask{};
  // For a region, these two take the place of those two.
  Registers at_end;
  RegisterMask end_mask = 0;
  std::vector<ExpectedBytes> outputs;
  int64_t limit_ns = 0;
  AddressRange own_stack;
  // For find_other_work(); set only for live captures that it can judge.
  std::optional<ReplayedWork> work;
  std::optional<uint64_t> instruction_count;  // as far as it was traced; nothing unless it returned
  TapeSites tape_sites;
  std::optional<runner::TapeHeader> played_header;  // with what `cpuid` gave
  bool emulates_system_calls = false;
  bool are_all_runs_traced = true;  // so that `touched` covers all that a replay will need
  // Its results point to constants that another build has at other addresses.
  bool has_moved_pointers = false;

  bool returned_rightly(const runner::CallOutput& output) const;
};

CheckedCall check_call(Sandbox& sandbox, MemorySource& memory, const Function& function,
                       const Call& call);

CallStart input_of(const Call& call);

}  // namespace microflow
