// Stores from their dispatch until they are written, which is after commit and in order.
#pragma once

#include <vector>

#include "mfir/recent_steps.h"

namespace microflow {

class StoreQueue {
 public:
  struct Store {
    AddressRange range;
    StepIndex step = 0;
    Cycle completed = 0;
    Cycle written = 0;
  };

  explicit StoreQueue(uint32_t size) : stores_(size) {}

  void wait_for_entry(Arrival& dispatch) const;
  // `ready` is when it has committed and its line has come.
  void add(Store store, Cycle ready);
  // The youngest store to any of those bytes that is still unwritten in `cycle`.
  const Store* newest_overlapping(AddressRange range, Cycle cycle) const;

 private:
  std::vector<Store> stores_;  // a ring
  uint64_t count_ = 0;
  bool is_paired_ = false;  // the last store was written with the one before it
  // When the last store to each word, by a hash of its address, is written. It spares most
  // searches.
  std::array<Cycle, 1024> words_written_{};
};

}  // namespace microflow
