// Models dispatch: steps enter the window (the reorder buffer) in order, limited by the dispatch
// width and by the free entries in the window and the schedulers.
#pragma once

#include <queue>

#include "explain/core/recent_steps.h"

namespace microflow {

class Dispatcher {
 public:
  Dispatcher(const DecodedCall& call, const CoreParameters& core, RecentSteps& steps)
      : call_(call), core_(core), steps_(steps) {}

  // Delays the step's Stage::kDispatch, which on entry is the earliest cycle the front end allows.
  void dispatch(StepIndex step);
  // Records when the step frees its scheduler entry. Call it once the step's issue time is known.
  void note_issue(StepIndex step);
  // No step before this one is still in the window.
  StepIndex oldest() const { return oldest_; }

 private:
  // The cycle in which a step frees its scheduler entry, and that step. The earliest is on top.
  using Departure = std::pair<Cycle, StepIndex>;
  using Scheduler = std::priority_queue<Departure, std::vector<Departure>, std::greater<>>;

  void wait_for_window(StepIndex step, Arrival& arrival);
  void wait_for_register(StepIndex step, Arrival& arrival);
  void wait_for_scheduler(const InstructionCost& cost, Arrival& arrival);
  bool has_own_scheduler(const InstructionCost& cost) const;

  const DecodedCall& call_;
  const CoreParameters& core_;
  RecentSteps& steps_;
  uint32_t slots_in_cycle_ = 0;
  StepIndex oldest_ = 0;
  uint32_t slots_in_window_ = 0;
  std::queue<StepIndex> register_writers_;
  Scheduler scheduler_;
  Scheduler vector_scheduler_;
};

}  // namespace microflow
