// Copies the data of a system call that a held thread has just made.
#pragma once

#include <set>

#include "target/live_memory.h"

namespace microflow {

struct CopiedData {
  bool fits = true;
  AddressRange replaced;  // these addresses have other contents now, as after mmap()
  // Pages that the kernel has used and the call itself has not, such as a buffer that it only
  // sends.
  std::vector<Page> new_pages;
};

// Fills in the call's regions. If it has replaced any of the `fetched` pages, as mmap() can, their
// new contents become its updates. Returns false if all that is more than `room` bytes.
CopiedData copy_system_call_data(SystemCall& call, LiveMemory& memory,
                                 const std::set<Address>& fetched, uint64_t room);

// Adds to the call's updates the bytes in which the page differs from `before`.
void add_differences(SystemCall& call, const Page& page, ByteView before);

}  // namespace microflow
