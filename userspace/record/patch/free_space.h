// Tells where in a process new pages can go without getting in its way.
#pragma once

#include <optional>
#include <set>

#include "os/process.h"

namespace microflow {

// The address space as it was when this was made, less what has been taken since.
class FreeSpace {
 public:
  enum class Use : uint8_t {
    kFree,
    // It is far along the way in which the heap grows. If the heap ever got there, brk() would
    // fail, and malloc() would go on with mmap().
    kLastResort,
    kNone,
  };

  FreeSpace(MemoryMap map, Address heap_start, uint64_t stack_limit);
  static FreeSpace of(const Process& process);

  Use use_of(AddressRange range) const;
  void take(AddressRange range);
  // Takes that many bytes, as close to `near` as possible and within 1 GiB of it.
  std::optional<AddressRange> take_near(Address near, uint64_t size);

 private:
  std::vector<AddressRange> taken_;
  AddressRange heap_path_;
};

}  // namespace microflow
