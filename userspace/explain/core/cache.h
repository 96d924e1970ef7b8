// The structure behind the modelled caches, TLBs and branch target buffer.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "explain/core/core_parameters.h"

namespace microflow {

// A set-associative cache with LRU replacement. It holds numbers that identify cache lines, pages
// or branches.
class LruCache {
 public:
  explicit LruCache(CacheShape shape)
      : ways_(shape.ways),
        sets_(shape.entries / shape.ways),
        entries_(size_t{sets_} * ways_, kEmpty) {}

  // Makes `number` the most recently used entry of its set. Returns true on a hit.
  bool touch(uint64_t number) {
    uint64_t moved = number;
    for (uint64_t& entry : set_of(number)) {
      std::swap(entry, moved);
      if (moved == number) return true;
    }
    return false;
  }

  bool contains(uint64_t number) const {
    return std::ranges::count(std::span(entries_).subspan(start_of(number), ways_), number) > 0;
  }

  void evict(uint64_t number) {
    const std::span<uint64_t> set = set_of(number);
    std::fill(std::remove(set.begin(), set.end(), number), set.end(), kEmpty);
  }

  void clear() { std::ranges::fill(entries_, kEmpty); }

 private:
  static constexpr uint64_t kEmpty = ~uint64_t{0};

  size_t start_of(uint64_t number) const {
    return size_t{static_cast<uint32_t>(number) % sets_} * ways_;
  }
  // The set that `number` maps to, with the most recently used entry first.
  std::span<uint64_t> set_of(uint64_t number) { return {&entries_[start_of(number)], ways_}; }

  uint32_t ways_;
  uint32_t sets_;
  std::vector<uint64_t> entries_;
};

}  // namespace microflow
