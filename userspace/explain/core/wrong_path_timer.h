// Times the wrong path after a mispredicted branch, to find which of its loads start before the
// branch resolves. It is simpler than the right path's model: ports and older stores delay nothing.
#pragma once

#include "explain/core/load_store_unit.h"

namespace microflow {

class WrongPathTimer {
 public:
  WrongPathTimer(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
                 const RecentSteps& steps, const RegisterTimes& registers, LoadStoreUnit& memory,
                 WrongPathRemains& remains);

  // Call it once the branch has been timed. `oldest` is the first step that may be in the window.
  void time(StepIndex branch, StepIndex oldest);

 private:
  Cycle execute(const WrongStep& step, Cycle dispatched, WrongPathUse& use);

  const DecodedCall& call_;
  std::span<const WrongPath> later_paths_;
  const CoreParameters& core_;
  const RecentSteps& steps_;
  const RegisterTimes& registers_;
  LoadStoreUnit& memory_;
  WrongPathRemains& remains_;
  std::array<Cycle, kRenamedRegisterCount> ready_{};
};

}  // namespace microflow
