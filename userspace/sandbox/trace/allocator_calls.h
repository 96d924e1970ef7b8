// Finds the calls of malloc(), free() and their relatives in a trace.
//
// What an allocator does to its own lists says nothing about the program that uses it: two correct
// builds may leave them in different states, and so may two runs of one build.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "sandbox/process/memory_source.h"
#include "sandbox/trace/trace.h"

namespace microflow {

struct AllocatorCall {
  // The steps of the trace that ran inside the allocator. The last is its `ret`.
  uint32_t first_step = 0;
  uint32_t last_step = 0;
  Address freed;            // 0 for none
  uint64_t freed_size = 0;  // 0 unless the caller gave it
  Address allocated;        // 0 for none
  uint64_t allocated_size = 0;
  bool is_zeroed = false;
  // For posix_memalign(): where it stores the address of the block.
  Address result_slot;

  bool contains(uint32_t step) const { return first_step <= step && step <= last_step; }
};

// The allocators of one address space, which are known by their symbols.
class Allocators {
 public:
  // In order, and only the outermost. There are none if the traced function is itself an
  // allocator, because its lists are then its result. `trace` has TraceDetail::kEffects.
  std::vector<AllocatorCall> calls_in(const Trace& trace, MemorySource& memory);

  struct Interface;

 private:
  const Interface* interface_at(Address entry, MemorySource& memory);

  std::map<uint64_t, std::map<uint64_t, const Interface*>> by_object_;  // by bias, then address
  std::unordered_map<uint64_t, const Interface*> by_entry_;             // null for other code
};

}  // namespace microflow
