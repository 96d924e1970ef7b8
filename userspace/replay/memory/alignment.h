// Variants of a call that differ only in where its code or its stack frame lies.
#pragma once

#include "replay/recorded_memory.h"
#include "replay/subject.h"

namespace microflow {

// A copy of a function that starts `offset` bytes after a 64-byte boundary.
class MovedFunction {
 public:
  // Each `slot` has its own place. Fails, with the reason, if the function cannot be moved.
  MovedFunction(const Object& object, const Function& function, const Call& any_call,
                RecordedMemory& memory, size_t slot, uint64_t offset);

  // Addresses that cover the copy.
  std::vector<Address> pages() const;
  void redirect(Subject& subject) const;

 private:
  AddressRange from_;
  Address to_;
};

// Puts the call's frame `offset` bytes lower within its page, on a stack of its own. What the
// arguments point to stays where it was.
void move_stack(Subject& subject, const Function& function, uint64_t offset);

// What is added to the addresses of the function's object, in that call's process.
uint64_t load_bias(const Function& function, const Call& call);

}  // namespace microflow
