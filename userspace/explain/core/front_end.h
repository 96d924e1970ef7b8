// Delivers instructions in order, a group each cycle, until a miss or a misprediction stops it.
#pragma once

#include <span>

#include "mfir/recent_steps.h"

namespace microflow {

class FrontEnd {
 public:
  FrontEnd(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
           RecentSteps& steps, bool has_warm_code);

  // Fills in Stage::kFetch.
  void fetch(StepIndex step, const Relief& relief);

 private:
  Arrival after_previous(StepIndex step);
  Cycle cycles_to_predict(StepIndex step) const;
  void wait_for_code(StepIndex step, const LineMiss& miss);

  const DecodedCall& call_;
  const std::vector<Prediction>& predictions_;
  std::span<const LineMiss> misses_;  // those still to come
  const CoreParameters& core_;
  RecentSteps& steps_;
  bool has_warm_code_;
  uint32_t slots_in_group_ = 0;
  Cycle predicted_ = 0;  // when the predictor, which runs ahead, had found the block being fetched
};

}  // namespace microflow
