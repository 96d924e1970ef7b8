// Keeps a fair sample of one function's calls without knowing how many there will be.
//
// BPF gives each call a random key and captures it if the key is under a threshold. We keep the N
// smallest keys, which is a uniform sample of the whole run. Early on, that would mean capturing
// nearly every call, so the threshold is also held down to a rate that shadow runs can follow. A
// call's weight is the inverse of its chance of being kept, so any remaining unevenness is known.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <queue>

#include "model/model.h"

namespace microflow {

class Sampler {
 public:
  // `max_rate` is in captures a second.
  Sampler(size_t capacity, double max_rate) : capacity_(capacity), max_rate_(max_rate) {}

  // The threshold to use from now on, given how many calls there have been in all.
  uint64_t threshold(int64_t now_ns, uint64_t entries, double affordable_rate);

  // Whether a call with this key belongs in the sample. If so, follow with keep().
  bool admit(uint32_t key);
  // Returns the call that has to make room, if any.
  std::optional<RowId> keep(uint32_t key, RowId call);

  double least_weight() const;
  void limit_burst(double calls) { affordable_burst_ = calls; }
  // How many calls may be captured at once, before their rate is known.
  uint64_t burst() const {
    return std::clamp<uint64_t>(static_cast<uint64_t>(std::min(1.3 * max_rate_, affordable_burst_)),
                                8, 256);
  }

 private:
  size_t capacity_;
  double max_rate_;
  double affordable_burst_ = 1e9;
  uint64_t cutoff_ = uint64_t{1} << 32;  // the smallest key that was turned away
  std::priority_queue<std::pair<uint32_t, RowId>> kept_;
  std::deque<std::pair<int64_t, uint64_t>> history_;
};

}  // namespace microflow
