// Types for addresses, and ranges of addresses, in the recorded process.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <compare>
#include <cstdint>
#include <string>

#include "base/bytes.h"

namespace microflow {

// An address in the recorded process. It has its own type so that it cannot be mistaken for a
// pointer into this process.
class Address {
 public:
  constexpr Address() = default;
  constexpr explicit Address(uint64_t value) : value_(value) {}

  constexpr uint64_t value() const { return value_; }
  constexpr Address page() const { return Address(value_ & ~(kPageSize - 1)); }
  constexpr uint64_t page_offset() const { return value_ & (kPageSize - 1); }
  std::string hex() const { return fmt::format("{:#x}", value_); }

  constexpr Address operator+(uint64_t bytes) const { return Address(value_ + bytes); }
  constexpr Address operator-(uint64_t bytes) const { return Address(value_ - bytes); }
  constexpr uint64_t operator-(Address other) const { return value_ - other.value_; }
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the default compares with
  constexpr auto operator<=>(const Address&) const = default;

 private:
  uint64_t value_ = 0;
};

struct AddressRange {
  Address start;
  Address end;

  constexpr uint64_t size() const { return empty() ? 0 : end - start; }
  constexpr bool empty() const { return end <= start; }
  constexpr bool contains(Address address) const { return start <= address && address < end; }
  constexpr AddressRange intersect(AddressRange other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }
  constexpr bool overlaps(AddressRange other) const { return !intersect(other).empty(); }
  constexpr bool operator==(const AddressRange&) const = default;
};

constexpr AddressRange page_range(Address page) { return {page, page + kPageSize}; }

// Bit N stands for line N of a page.
using LineMask = uint64_t;

// For a range within one page.
constexpr LineMask lines_of(AddressRange range) {
  if (range.empty()) return 0;
  return ~LineMask{0} >> (63 - (range.end - 1).page_offset() / kLineSize) &
         ~LineMask{0} << range.start.page_offset() / kLineSize;
}

}  // namespace microflow
