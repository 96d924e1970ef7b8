// A fresh runner with all the pages of some checked calls mapped, so that nothing faults.
//
// Copying a page in would pull it into the caches that are about to be measured. So this keeps
// track of what the runner's memory holds, and before each call writes only the lines that differ.
#pragma once

#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "replay/counter_group.h"
#include "replay/verification.h"

namespace microflow {

// Calls of one address space, with the code that they run.
struct Workload {
  MemorySource* memory = nullptr;
  std::set<Address> code;  // an address in each chunk
  std::vector<const CheckedCall*> calls;
  const CounterGroup* counters = nullptr;
};

class CallMemory {
 public:
  struct Write {
    Address address;
    ByteView bytes;
  };

  explicit CallMemory(const Workload& workload);

  RunnerProcess& runner() { return runner_; }

  std::vector<Write> writes_before(const CheckedCall& call) const;
  // Queues `writes`, and notes what the call will have changed.
  void restore(const CheckedCall& call, const std::vector<Write>& writes);
  // For a call that was stopped halfway.
  void forget(const CheckedCall& call);

 private:
  struct PageState {
    const PageBytes* contents = nullptr;
    LineMask unknown = 0;
  };

  RunnerProcess runner_;
  std::unordered_map<uint64_t, PageState> state_;
};

// Ranges that cover `pages`, at most `limit` of them if the runner's own range allows. Gaps are
// bridged as needed.
std::vector<AddressRange> coalesce(const std::set<Address>& pages, size_t limit);

}  // namespace microflow
