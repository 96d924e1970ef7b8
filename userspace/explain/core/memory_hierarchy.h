// Tracks which lines are in each cache, and which pages are in each TLB.
#pragma once

#include "explain/core/cache.h"
#include "explain/core/machine_state.h"

namespace microflow {

enum class Side : uint8_t { kData, kCode };

class MemoryHierarchy {
 public:
  explicit MemoryHierarchy(const CoreParameters& core);

  // Each of these returns where the line or page was found, and fills the nearer levels with it.
  Level fetch(Address address, Side side);
  TlbResult translate(Address address, Side side);

  // These two only look.
  Level level_of(Address address, Side side) const;
  TlbResult translation_of(Address address, Side side) const;
  FirstLevel first_level() const { return {first_caches_.front(), first_tlbs_.front()}; }
  // Returns whether the operation cache had the line of code, and puts it there.
  bool has_decoded(Address address) { return operation_cache_.touch(address.value() / kLineSize); }

  void place(Address address, Level level);
  void flush_tlbs();

 private:
  // Indexed by Side.
  std::array<LruCache, 2> first_caches_;
  std::array<LruCache, 2> first_tlbs_;
  LruCache operation_cache_;
  LruCache second_cache_;
  LruCache last_cache_;
  LruCache second_tlb_;
};

// Calls `visit` with the address of each cache line in `range`. The range is capped at a size that
// no real access reaches.
template <typename Visit>
void for_each_line(AddressRange range, Visit visit) {
  constexpr uint64_t kMostBytes = 1 << 30;
  if (range.empty()) return;
  const uint64_t last = (range.start.value() + std::min(range.size(), kMostBytes) - 1) / kLineSize;
  for (uint64_t line = range.start.value() / kLineSize; line <= last; ++line)
    visit(Address(line * kLineSize));
}

}  // namespace microflow
