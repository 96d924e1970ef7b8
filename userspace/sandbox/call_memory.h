// A fresh runner with all the pages of some checked calls mapped, so that nothing faults.
//
// Copying a page in would pull it into the caches that are about to be measured. So this keeps
// track of what the runner's memory holds, and before each call writes only the lines that differ.
// A line that the recording lacks for one call keeps what it has for another.
#pragma once

#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "sandbox/verification.h"

namespace microflow {

// Calls of one function in one address space, with the code that they run.
struct Workload {
  MemorySource* memory = nullptr;
  std::set<Address> code;  // an address in each chunk of code to load
  std::vector<const CheckedCall*> calls;
};

class CallMemory {
 public:
  struct Write {
    Address address;
    ByteView bytes;
  };

  // The runner inherits `counters`, a descriptor of perf events, and can then read them.
  explicit CallMemory(const Workload& workload, int counters = -1);

  RunnerProcess& runner() { return runner_; }
  // For timing: see shortcuts.h. It changes the code, which can then no longer be traced.
  void add_shortcuts(const Workload& workload);

  std::vector<Write> writes_before(const CheckedCall& call) const;
  // Queues `writes`, and notes which lines the call will then change.
  void restore(const CheckedCall& call, const std::vector<Write>& writes);
  // Marks all of the call's lines as unknown, after it was stopped halfway.
  void forget(const CheckedCall& call);

 private:
  struct PageState {
    PageBytes contents{};
    // The last call's copy and its absent lines. Its other lines equal `contents`.
    std::pair<const PageBytes*, LineMask> source;
    LineMask unknown = 0;
  };

  RunnerProcess runner_;
  std::unordered_map<uint64_t, PageState> state_;
};

// Ranges that cover `pages`, at most `limit` of them if the runner's own range allows. Gaps are
// bridged as needed.
std::vector<AddressRange> coalesce(const std::set<Address>& pages, size_t limit);

}  // namespace microflow
