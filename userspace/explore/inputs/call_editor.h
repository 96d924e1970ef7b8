// Finds, reads and changes values in a call's registers and memory, as they are at its entry.
#pragma once

#include "explore/inputs/program.h"
#include "explore/inputs/seed.h"

namespace microflow {

inline constexpr uint64_t kLargestBuffer = kBufferSlotSize / 4;

// Where a value is. `position` is an offset into `parameter`, or an address if that is null.
struct ValueLocation {
  const Parameter* parameter = nullptr;
  uint64_t position = 0;

  ValueLocation operator+(uint64_t bytes) const { return {parameter, position + bytes}; }
};

class CallEditor {
 public:
  CallEditor(Call& call, Program& program) : call_(call), program_(program) {}

  std::optional<uint8_t> byte_at(Address address);
  // Makes sure that one of the call's buffers holds the range, up to the first byte that is
  // unavailable. Returns the number of bytes held.
  uint64_t cover(AddressRange range);
  // Returns a Variable with only its location filled in. Returns nullopt unless the whole value is
  // in one place that can be changed.
  std::optional<Variable> locate(ValueLocation location, uint64_t size);
  std::optional<uint64_t> value_at(const Variable& at, uint64_t size);
  void set_pointer(const Variable& at, uint64_t value);
  // Reserves these bytes for one input. Returns false if any of them is already reserved, for
  // another member of a union or through another pointer.
  bool claim(const Variable& at, uint64_t size);

 private:
  Call& call_;
  Program& program_;
  std::set<std::pair<Place, uint64_t>> claimed_;  // one entry for each reserved byte
};

}  // namespace microflow
