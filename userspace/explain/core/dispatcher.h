// Lets steps into the window in order, as far as its width and its free entries allow.
#pragma once

#include <queue>

#include "mfir/recent_steps.h"

namespace microflow {

class Dispatcher {
 public:
  Dispatcher(const DecodedCall& call, const CoreParameters& core, RecentSteps& steps)
      : call_(call), core_(core), steps_(steps) {}

  // Puts off Stage::kDispatch, which holds the earliest that the front end allows.
  void dispatch(StepIndex step);
  // Once the step has its times.
  void note_issue(StepIndex step);

 private:
  // When a step gives up its entry, and which; the earliest on top.
  using Departure = std::pair<Cycle, StepIndex>;
  using Scheduler = std::priority_queue<Departure, std::vector<Departure>, std::greater<>>;

  void wait_for_window(StepIndex step, Arrival& arrival);
  void wait_for_scheduler(const InstructionCost& cost, Arrival& arrival);
  bool has_own_scheduler(const InstructionCost& cost) const;

  const DecodedCall& call_;
  const CoreParameters& core_;
  RecentSteps& steps_;
  uint32_t slots_in_cycle_ = 0;
  StepIndex oldest_ = 0;
  uint32_t slots_in_window_ = 0;
  Scheduler scheduler_;
  Scheduler vector_scheduler_;
};

}  // namespace microflow
