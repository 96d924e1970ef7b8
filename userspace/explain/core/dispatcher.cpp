#include "explain/core/dispatcher.h"

#include <algorithm>

namespace microflow {

namespace {

// An entry is taken some cycles before its instruction could issue, and is kept until the issue is
// sure not to be repeated. This one figure was chosen by the model's error, on Zen 5.
constexpr Cycle kCyclesToReuseEntry = 7;

}  // namespace

bool Dispatcher::has_own_scheduler(const InstructionCost& cost) const {
  return cost.is_vector && core_.vector_scheduler > 0;
}

void Dispatcher::wait_for_window(StepIndex step, Arrival& arrival) {
  slots_in_window_ += call_.at(step).cost.slots;
  while (oldest_ < step &&
         (slots_in_window_ > core_.window || step - oldest_ >= RecentSteps::kCount - 1)) {
    wait_for(arrival, steps_.after({oldest_, Stage::kCommit}, 1, Wait::kWindow));
    slots_in_window_ -= call_.at(oldest_++).cost.slots;
  }
}

// A move or a zero idiom that renaming eliminates takes no register.
void Dispatcher::wait_for_register(StepIndex step, Arrival& arrival) {
  const InstructionCost& cost = call_.at(step).cost;
  if (!cost.needs_scheduler() ||
      std::ranges::none_of(cost.outputs, [](RenamedRegister reg) { return reg < kRegisterCount; }))
    return;
  register_writers_.push(step);
  if (register_writers_.size() <= core_.registers) return;
  if (const StepIndex holder = register_writers_.front(); holder >= oldest_)
    wait_for(arrival, steps_.after({holder, Stage::kCommit}, 1, Wait::kRegisters));
  register_writers_.pop();
}

void Dispatcher::wait_for_scheduler(const InstructionCost& cost, Arrival& arrival) {
  const bool is_own = has_own_scheduler(cost);
  Scheduler& scheduler = is_own ? vector_scheduler_ : scheduler_;
  if (scheduler.size() < (is_own ? core_.vector_scheduler : core_.scheduler)) return;
  const auto [cycle, holder] = scheduler.top();
  scheduler.pop();
  wait_for(arrival, {cycle + kCyclesToReuseEntry, holder, last_start_of(call_.at(holder).cost),
                     Wait::kScheduler});
}

void Dispatcher::dispatch(StepIndex step) {
  const InstructionCost& cost = call_.at(step).cost;
  Arrival& arrival = steps_[step][Stage::kDispatch];
  if (step > 0) {
    // An instruction with more slots than the dispatch width spills into later cycles.
    const Cycle delay = cost.slots > 0 ? slots_in_cycle_ / core_.dispatch_width : 0;
    wait_for(arrival, steps_.after({step - 1, Stage::kDispatch}, delay, Wait::kDispatch));
    if (call_.at(step - 1).cost.is_fence)
      wait_for(arrival, steps_.after({step - 1, Stage::kCommit}, 0, Wait::kFence));
  }
  wait_for_window(step, arrival);
  wait_for_register(step, arrival);
  if (cost.needs_scheduler()) wait_for_scheduler(cost, arrival);
  const uint64_t passed = arrival.cycle - (step > 0 ? steps_[step - 1][Stage::kDispatch].cycle : 0);
  slots_in_cycle_ -= std::min<uint64_t>(slots_in_cycle_, passed * core_.dispatch_width);
  slots_in_cycle_ += cost.slots;
}

void Dispatcher::note_issue(StepIndex step) {
  const InstructionCost& cost = call_.at(step).cost;
  if (!cost.needs_scheduler()) return;
  (has_own_scheduler(cost) ? vector_scheduler_ : scheduler_)
      .emplace(steps_[step][last_start_of(cost)].cycle, step);
}

}  // namespace microflow
