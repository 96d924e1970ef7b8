// Holds stores from dispatch until they are written to the cache, in order and after commit.
#pragma once

#include <vector>

#include "explain/core/recent_steps.h"

namespace microflow {

class StoreQueue {
 public:
  struct Store {
    AddressRange range;
    StepIndex step = 0;
    Cycle completed = 0;
    Cycle written = 0;
  };

  explicit StoreQueue(const CoreParameters& core)
      : stores_(core.store_queue), pairs_two_lines_(core.pairs_two_lines) {}

  void wait_for_entry(Arrival& dispatch) const;
  // `ready` is the cycle by which the store has committed and its cache line has arrived.
  void add(Store store, Cycle ready);
  // The youngest store to any of those bytes that is still unwritten in `cycle`.
  const Store* newest_overlapping(AddressRange range, Cycle cycle) const;

 private:
  std::vector<Store> stores_;  // a ring
  bool pairs_two_lines_;
  uint64_t count_ = 0;
  bool is_paired_ = false;  // the last store was written in the same cycle as the one before it
  // A filter that avoids most searches of the queue. It holds, by a hash of each word's address,
  // the cycle in which the last store to that word is written.
  std::array<Cycle, 1024> words_written_{};
};

}  // namespace microflow
