#include "explain/core/store_queue.h"

namespace microflow {
namespace {

// The numbers of the first and last words in `range`. A string operation counts as its first 64
// bytes only.
std::pair<uint64_t, uint64_t> words_in(AddressRange range) {
  const uint64_t start = range.start.value();
  return {start / kWord, (start + std::clamp<uint64_t>(range.size(), 1, kLineSize) - 1) / kWord};
}

}  // namespace

void StoreQueue::wait_for_entry(Arrival& dispatch) const {
  const Store& oldest = stores_[count_ % stores_.size()];
  wait_for(dispatch, {oldest.written, oldest.step, Stage::kCommit, Wait::kStoreQueue});
}

void StoreQueue::add(Store store, Cycle ready) {
  // Each cycle writes at most two stores, which on most cores must be to one cache line.
  const Store& before = stores_[(count_ + stores_.size() - 1) % stores_.size()];
  const uint64_t line = store.range.start.value() / kLineSize;
  const Cycle extra_lines = (store.range.end - 1).value() / kLineSize != line ? 1 : 0;
  const auto is_to_line = [&](size_t age) {
    return stores_[(count_ + 2 * stores_.size() - age) % stores_.size()].range.start.value() /
               kLineSize ==
           line;
  };
  const bool may_pair = !is_paired_ && (is_to_line(1) || (pairs_two_lines_ && is_to_line(2)));
  store.written = std::max(ready, before.written + extra_lines + (may_pair ? 0 : 1));
  is_paired_ = store.written == before.written;
  stores_[count_++ % stores_.size()] = store;
  const auto [first, last] = words_in(store.range);
  for (uint64_t word = first; word <= last; ++word)
    words_written_[word % words_written_.size()] = store.written;
}

const StoreQueue::Store* StoreQueue::newest_overlapping(AddressRange range, Cycle cycle) const {
  const auto [first, last] = words_in(range);
  bool is_possible = false;
  for (uint64_t word = first; word <= last; ++word)
    is_possible |= words_written_[word % words_written_.size()] > cycle;
  for (uint64_t age = 1; is_possible && age <= std::min(count_, stores_.size()); ++age) {
    const Store& store = stores_[(count_ - age) % stores_.size()];
    if (store.written <= cycle) break;
    if (store.range.overlaps(range)) return &store;
  }
  return nullptr;
}

}  // namespace microflow
