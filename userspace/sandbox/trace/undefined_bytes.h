// Follows uninitialised bytes through a call, as Valgrind's Memcheck does, but only through plain
// copies. Copying a struct takes its padding along, and two correct builds have different rubbish
// there.
#pragma once

#include <array>
#include <bitset>
#include <map>

#include "sandbox/trace/trace.h"

namespace microflow {

class UndefinedBytes {
 public:
  // `own_stack` is the range that own_stack() returns.
  UndefinedBytes(AddressRange own_stack, Address entry_stack_pointer);

  void apply(const TraceStep& step);
  void set(AddressRange range, bool is_undefined);
  bool contains(Address byte) const;

 private:
  // Bit N stands for byte N of a register.
  uint64_t mask_in(AddressRange range) const;

  AddressRange own_stack_;
  Address stack_pointer_;
  std::map<Address, std::bitset<kPageSize>> pages_;
  std::array<uint64_t, 64> registers_{};  // numbered as in TracedInstruction::sources
};

}  // namespace microflow
