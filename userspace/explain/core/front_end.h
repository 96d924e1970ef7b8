// Models instruction fetch. It delivers one group of instructions a cycle, in order, until a cache
// miss or a misprediction stops it. The branch predictor runs ahead of it, and asks for the lines
// on its way, so that misses overlap.
#pragma once

#include <deque>
#include <span>

#include "explain/core/recent_steps.h"
#include "explain/core/wrong_path_remains.h"

namespace microflow {

class FrontEnd {
 public:
  FrontEnd(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
           RecentSteps& steps, WrongPathRemains& remains, bool has_warm_code);

  // Fills in Stage::kFetch.
  void fetch(StepIndex step, const Idealization& ideal);

 private:
  Arrival after_previous(StepIndex step);
  double cycles_to_predict(StepIndex step) const;
  void wait_for_code(StepIndex step, const LineMiss& miss);

  const DecodedCall& call_;
  const std::vector<Prediction>& predictions_;
  const std::vector<bool>& needs_decoding_;
  std::span<const LineMiss> misses_;  // the misses of the steps that have not been fetched yet
  const CoreParameters& core_;
  RecentSteps& steps_;
  WrongPathRemains& remains_;
  bool has_warm_code_;
  bool refills_ = true;  // the last step has to, if it was mispredicted
  uint32_t slots_in_group_ = 0;
  double predicted_ = 0;  // when the predictor, which runs ahead of fetch, found the current block
  Cycle redirected_ = 0;
  std::deque<Cycle> blocks_;  // when fetch began each of the latest
  std::deque<Cycle> fills_;   // when each of the latest missed lines came
};

}  // namespace microflow
