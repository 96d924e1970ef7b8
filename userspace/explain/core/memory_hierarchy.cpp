#include "explain/core/memory_hierarchy.h"

namespace microflow {

MemoryHierarchy::MemoryHierarchy(const CoreParameters& core)
    : first_caches_{LruCache(core.data_cache), LruCache(core.code_cache)},
      first_tlbs_{LruCache(core.data_tlb), LruCache(core.code_tlb)},
      operation_cache_(core.operation_cache),
      second_cache_(core.second_cache),
      last_cache_(core.last_cache),
      second_tlb_(core.second_tlb) {}

Level MemoryHierarchy::fetch(Address address, Side side) {
  const uint64_t line = address.value() / kLineSize;
  if (first_caches_[static_cast<size_t>(side)].touch(line)) return Level::kL1;
  if (second_cache_.touch(line)) return Level::kL2;
  return last_cache_.touch(line) ? Level::kL3 : Level::kDram;
}

TlbResult MemoryHierarchy::translate(Address address, Side side) {
  const uint64_t page = address.value() / kPageSize;
  if (first_tlbs_[static_cast<size_t>(side)].touch(page)) return TlbResult::kFirstTlb;
  return second_tlb_.touch(page) ? TlbResult::kSecondTlb : TlbResult::kPageWalk;
}

Level MemoryHierarchy::level_of(Address address, Side side) const {
  const uint64_t line = address.value() / kLineSize;
  if (first_caches_[static_cast<size_t>(side)].contains(line)) return Level::kL1;
  if (second_cache_.contains(line)) return Level::kL2;
  return last_cache_.contains(line) ? Level::kL3 : Level::kDram;
}

TlbResult MemoryHierarchy::translation_of(Address address, Side side) const {
  const uint64_t page = address.value() / kPageSize;
  if (first_tlbs_[static_cast<size_t>(side)].contains(page)) return TlbResult::kFirstTlb;
  return second_tlb_.contains(page) ? TlbResult::kSecondTlb : TlbResult::kPageWalk;
}

void MemoryHierarchy::place(Address address, Level level) {
  const uint64_t line = address.value() / kLineSize;
  const auto set = [&](LruCache& cache, Level own) {
    if (level <= own) {
      cache.touch(line);
    } else {
      cache.evict(line);
    }
  };
  for (LruCache& cache : first_caches_) set(cache, Level::kL1);
  if (level != Level::kL1) operation_cache_.evict(line);
  set(second_cache_, Level::kL2);
  set(last_cache_, Level::kL3);
}

void MemoryHierarchy::flush_tlbs() {
  for (LruCache& tlb : first_tlbs_) tlb.clear();
  second_tlb_.clear();
}

}  // namespace microflow
