// Finds, reads and changes values in a call's registers and memory, as they are at its entry.
#pragma once

#include "explore/program.h"
#include "explore/seed.h"

namespace microflow {

inline constexpr uint64_t kLargestBuffer = kBufferSlotSize / 4;

// Where a value is: at an offset in a parameter's pieces, or else at an address.
struct Spot {
  const Parameter* parameter = nullptr;
  uint64_t position = 0;

  Spot operator+(uint64_t bytes) const { return {parameter, position + bytes}; }
};

class CallEditor {
 public:
  CallEditor(Call& call, Program& program) : call_(call), program_(program) {}

  std::optional<uint8_t> byte_at(Address address);
  // Makes one of the call's buffers hold as much of the range as there is. Returns that much.
  uint64_t cover(AddressRange range);
  // Only its place is filled in. Nothing if it is not all in one place that can be changed.
  std::optional<Variable> locate(Spot spot, uint64_t size);
  std::optional<uint64_t> value_at(const Variable& at, uint64_t size);
  void set_pointer(const Variable& at, uint64_t value);
  // False if any of it is taken: by another member of a union, or through another pointer.
  bool claim(const Variable& at, uint64_t size);

 private:
  Call& call_;
  Program& program_;
  std::set<std::pair<Place, uint64_t>> claimed_;  // bytes
};

}  // namespace microflow
