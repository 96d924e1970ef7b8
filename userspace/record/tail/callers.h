// Finds the callers of a slow call.
#pragma once

#include <map>
#include <vector>

#include "model/tail.h"
#include "record/uprobes/sample_reader.h"
#include "target/object_cache.h"

namespace microflow {

// Walks the stack that BPF copied, by the unwind tables, so code needs no frame pointers.
class CallerFinder {
 public:
  explicit CallerFinder(ObjectCache& objects) : objects_(objects) {}

  // Innermost first, as far as the copy and the tables go. `process` is null if it has gone.
  // The first caller of a region is its host function.
  std::vector<Caller> find(const SlowCall& call, std::optional<Address> region_start,
                           const Process* process, uint64_t space);

 private:
  struct Place {
    std::string name;
    std::optional<FrameRule> rule;
  };

  const Place* place_of(Address return_address, const Process* process, uint64_t space);

  ObjectCache& objects_;
  std::map<std::pair<uint64_t, Address>, Place> places_;
};

}  // namespace microflow
