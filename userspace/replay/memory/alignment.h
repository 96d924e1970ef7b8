// Variants of a call that differ only in where its code or its stack frame lies.
#pragma once

#include "replay/memory/subject.h"
#include "sandbox/recorded_memory.h"

namespace microflow {

// Where a function's code is put.
struct CodeLayout {
  // From a 64-byte boundary. Without it, the function keeps its place within a page.
  std::optional<uint64_t> offset;
  uint64_t shuffle = 0;  // unless it is 0, the seed for the places of the callees

  auto operator<=>(const CodeLayout&) const = default;  // NOLINT(modernize-use-nullptr)
};

// A copy of a function in that layout. A shuffle also copies the code of the same object that the
// calls reach from it by direct calls and jumps, in a random order and with random gaps.
class MovedCode {
 public:
  // Each `slot` has its own place. Fails, with the reason, if the function cannot be moved.
  MovedCode(const Object& object, const Function& function, const std::vector<Subject*>& subjects,
            RecordedMemory& memory, size_t slot, const CodeLayout& layout);

  // Addresses that cover the copies.
  std::vector<Address> pages() const;
  // A function's cold part counts as one.
  size_t callee_count() const { return moves_.size() - 1; }
  void redirect(Subject& subject) const;

 private:
  struct Move {
    AddressRange from;
    Address to;
  };

  Address new_address(Address old) const;

  std::vector<Move> moves_;  // in the order of their new places, the function itself first
};

// Puts the call's frame `offset` bytes lower within its page, on a stack of its own. What the
// arguments point to stays where it was.
void move_stack(Subject& subject, const Function& function, uint64_t offset);

// What is added to the addresses of the function's object, in that call's process.
uint64_t load_bias(const Function& function, const Call& call);

}  // namespace microflow
