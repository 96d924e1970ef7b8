#include "record/patch/free_space.h"

#include <sys/resource.h>

#include <algorithm>

namespace microflow {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;
constexpr uint64_t kGibibyte = 1 << 30;
// Anything lower would let a null pointer with a large offset go unnoticed.
constexpr AddressRange kUsable{Address(2 * kMebibyte), Address((uint64_t{1} << 47) - kPageSize)};
constexpr uint64_t kLeastHeapRoom = 64 * kMebibyte;
constexpr uint64_t kLongestHeapPath = 64 * kGibibyte;
constexpr uint64_t kLargestStack = 16 * kGibibyte;
// The kernel keeps a gap below the stack.
constexpr uint64_t kStackGap = 16 * kMebibyte;

}  // namespace

FreeSpace::FreeSpace(MemoryMap map, Address heap_start, uint64_t stack_limit) {
  Address heap_end = heap_start.page();
  for (MapEntry& entry : map) {
    if (entry.path == "[heap]") heap_end = entry.range.end;
    if (entry.path == "[stack]") {
      const Address lowest = entry.range.end - std::min(stack_limit, kLargestStack);
      entry.range.start = std::min(entry.range.start, lowest.page()) - kStackGap;
    }
    taken_.push_back(entry.range);
  }
  heap_path_ = {heap_end, heap_end + kLongestHeapPath};
  taken_.push_back({heap_start.page(), heap_end + kLeastHeapRoom});
}

FreeSpace FreeSpace::of(const Process& process) {
  rlimit stack{RLIM_INFINITY, RLIM_INFINITY};
  ::prlimit(process.pid(), RLIMIT_STACK, nullptr, &stack);
  return {process.memory_map(), process.heap_start(), stack.rlim_cur};
}

FreeSpace::Use FreeSpace::use_of(AddressRange range) const {
  const auto overlaps = [&](AddressRange each) { return each.overlaps(range); };
  if (range.empty() || kUsable.intersect(range) != range || std::ranges::any_of(taken_, overlaps))
    return Use::kNone;
  return heap_path_.overlaps(range) ? Use::kLastResort : Use::kFree;
}

void FreeSpace::take(AddressRange range) { taken_.push_back(range); }

std::optional<AddressRange> FreeSpace::take_near(Address near, uint64_t size) {
  std::optional<AddressRange> best;
  const auto cost = [&](AddressRange range) {
    return std::pair(use_of(range), std::max(range.start, near) - std::min(range.start, near));
  };
  for (const AddressRange& neighbour : taken_) {
    // A free page is left on each side, so that an overrun of the neighbour still faults.
    for (const Address start : {neighbour.start - size - 2 * kPageSize, neighbour.end}) {
      const AddressRange range{start, start + size + 2 * kPageSize};
      if (std::max(start, near) - std::min(start, near) > kGibibyte) continue;
      if (use_of(range) != Use::kNone && (!best || cost(range) < cost(*best))) best = range;
    }
  }
  if (!best) return std::nullopt;
  take(*best);
  return AddressRange{best->start + kPageSize, best->end - kPageSize};
}

}  // namespace microflow
