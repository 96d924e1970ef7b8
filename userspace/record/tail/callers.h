#pragma once

#include <map>
#include <vector>

#include "collect/object_cache.h"
#include "collect/sample_reader.h"
#include "recording/tail.h"

namespace microflow {

// Walks the stack that BPF copied, by the unwind tables, so code needs no frame pointers.
class CallerFinder {
 public:
  explicit CallerFinder(ObjectCache& objects) : objects_(objects) {}

  // Innermost first, as far as the copy and the tables go. `process` is null if it has gone.
  std::vector<Caller> find(const SlowCall& call, const Process* process, uint64_t space);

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
