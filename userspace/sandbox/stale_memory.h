// Whether a live capture's path depends on memory that may not be as production's call found it.
//
// A live capture has two kinds of memory. BPF copied the buffers at the entry, so they are exact.
// All other pages were read after the call had returned. These checks follow the values that a
// traced call loads from those pages through registers and memory, to see what they decide.
#pragma once

#include <vector>

#include "sandbox/sandbox.h"
#include "sandbox/trace/allocator_calls.h"

namespace microflow {

struct TracedTrial {
  const Trial& trial;
  const Trace& trace;
  AddressRange own_stack;
};

// Whether a branch or an address depends on a byte that the call itself changes. Production's call
// changed it too, so the capture holds a later value than the one that production read. A counter
// that is only incremented decides nothing, and neither do the lists of an allocator.
bool follows_what_it_changes(const TracedTrial& call, const Outcome& outcome,
                             const std::vector<AllocatorCall>& allocator_calls);

// For a trace that ends at a system call: whether writable memory that was read after the call
// decided any branch on the way to the function that makes it.
bool is_led_by_late_memory(const TracedTrial& call);

}  // namespace microflow
