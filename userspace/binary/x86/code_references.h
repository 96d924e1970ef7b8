// Finds what a function's machine code refers to: data, other functions and thread-local variables.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"

namespace microflow {

// A RIP-relative reference. `field` is the address of its 32-bit displacement, and `next` is the
// address of the next instruction.
struct CodeReference {
  uint64_t field = 0;
  uint64_t next = 0;
  uint64_t target = 0;
  bool takes_address = false;  // a lea, which does not access the target
};

// A 32-bit field that holds a negative offset from the thread pointer.
struct ThreadReference {
  uint64_t field = 0;
  int64_t offset = 0;
};

struct FunctionReferences {
  std::vector<CodeReference> relative;
  std::vector<uint64_t> callees;  // includes the targets of jumps out of the function
  std::vector<ThreadReference> thread_local_offsets;
  // Set if the code also uses the thread pointer with offsets that the scan cannot locate.
  bool hides_thread_local_offsets = false;
  // Set if it uses vectors over 128 bits, whose constants may need more than 16-byte alignment.
  bool has_wide_vectors = false;
};

// Returns nullopt if the code cannot be decoded.
std::optional<FunctionReferences> find_references(ByteView code, uint64_t address);

}  // namespace microflow
