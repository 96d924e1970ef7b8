// The places in a function's code that name something outside it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"

namespace microflow {

// A 32-bit field that is relative to the next instruction.
struct CodeReference {
  uint64_t field = 0;
  uint64_t next = 0;
  uint64_t target = 0;
  bool takes_address = false;  // and does not itself read or write there
};

// A 32-bit field that holds a negative offset from the thread pointer.
struct ThreadReference {
  uint64_t field = 0;
  int64_t offset = 0;
};

struct FunctionReferences {
  std::vector<CodeReference> relative;
  std::vector<uint64_t> callees;  // and targets of jumps that leave it
  std::vector<ThreadReference> thread_local_offsets;
  bool hides_thread_local_offsets = false;  // it uses the thread pointer in another way
  bool has_wide_vectors = false;            // whose constants may need more than 16-byte alignment
};

// Nothing if the code does not decode.
std::optional<FunctionReferences> find_references(ByteView code, uint64_t address);

}  // namespace microflow
