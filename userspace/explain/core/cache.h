#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "mfir/core_parameters.h"

namespace microflow {

// Holds numbers, of lines, pages or branches, and evicts the least recently used of a set.
class LruCache {
 public:
  explicit LruCache(CacheShape shape)
      : ways_(shape.ways),
        sets_(shape.entries / shape.ways),
        entries_(size_t{sets_} * ways_, kEmpty) {}

  // Returns whether it was there before.
  bool touch(uint64_t number) {
    uint64_t moved = number;
    for (uint64_t& entry : set_of(number)) {
      std::swap(entry, moved);
      if (moved == number) return true;
    }
    return false;
  }

  bool contains(uint64_t number) { return std::ranges::count(set_of(number), number) > 0; }

  void evict(uint64_t number) {
    const std::span<uint64_t> set = set_of(number);
    std::fill(std::remove(set.begin(), set.end(), number), set.end(), kEmpty);
  }

  void clear() { std::ranges::fill(entries_, kEmpty); }

 private:
  static constexpr uint64_t kEmpty = ~uint64_t{0};

  // The most recently used first.
  std::span<uint64_t> set_of(uint64_t number) {
    return {&entries_[size_t{static_cast<uint32_t>(number) % sets_} * ways_], ways_};
  }

  uint32_t ways_;
  uint32_t sets_;
  std::vector<uint64_t> entries_;
};

}  // namespace microflow
