// Finds out from a function's first live captures whether its calls have to be held.
#pragma once

#include <vector>

#include "record/backend/sample_source.h"

namespace microflow {

class ModeChooser {
 public:
  // For each live capture that has had its shadow run.
  void add(const Sample& sample);

  // More than a few calls cannot be captured exactly while the program runs on.
  bool needs_holding() const;
  // So few can be replayed at all that capturing more of them would be a waste.
  bool is_live_capture_futile() const;
  uint64_t calls() const { return calls_; }

 private:
  uint64_t calls_ = 0;
  uint64_t inexact_ = 0;
  uint64_t failed_ = 0;
  std::vector<WorkEvidence> evidence_;
  uint64_t with_other_work_ = 0;
};

}  // namespace microflow
