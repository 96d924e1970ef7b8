// Decides of which pages a recording keeps only the cache lines that the call touched.
//
// Most of a large recording is pages of a big data structure, of which each call reads a line or
// two. Those are cut down, and so is the stack. The others stay whole, because another build of the
// function, or an edited argument, is likely to use more of them: pages that the call writes, that
// many calls touch or that belong to a file, and all pages for as long as there have been only a
// few.
#pragma once

#include <unordered_map>

#include "sandbox/verification.h"
#include "target/live_memory.h"

namespace microflow {

// One for each address space.
class LineChooser {
 public:
  Page keep(const NeededPage& page, const Call& call, AddressRange own_stack,
            const LiveMemory& memory);

 private:
  std::unordered_map<uint64_t, int> touches_;  // how many calls have touched each page
};

}  // namespace microflow
