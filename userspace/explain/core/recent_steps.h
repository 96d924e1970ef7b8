// State that the units of the core model share: the steps in flight, the times at which registers
// are ready, and the rule by which a stage waits.
#pragma once

#include <vector>

#include "explain/core/timeline.h"

namespace microflow {

// A ring of the most recent steps. It is larger than any core's reorder buffer.
class RecentSteps {
 public:
  static constexpr StepIndex kCount = 2048;

  explicit RecentSteps(size_t step_count) : steps_(std::min<size_t>(step_count, kCount)) {}

  TimedStep& operator[](StepIndex step) { return steps_[step % kCount]; }
  const TimedStep& operator[](StepIndex step) const { return steps_[step % kCount]; }

  // An arrival `delay` cycles after `from`, by an edge of type `wait`.
  Arrival after(Moment from, Cycle delay, Wait wait) const {
    return {(*this)[from.step][from.stage].cycle + delay, from.step, from.stage, wait};
  }

  // The cycle in which step `earlier` passed `stage`, or 0 if it has left the ring by step `now`.
  Cycle cycle_of(StepIndex earlier, Stage stage, StepIndex now) const {
    return now - earlier < kCount ? (*this)[earlier][stage].cycle : 0;
  }

 private:
  std::vector<TimedStep> steps_;
};

// Replaces `arrival` if `other` is later, so that each stage keeps its last-arriving edge. On a
// tie, the existing edge stays.
inline void wait_for(Arrival& arrival, const Arrival& other) {
  if (other.cycle > arrival.cycle) arrival = other;
}

// The delays that a Counterfactual removes from one instruction.
struct Idealization {
  bool hits_cache = false;
  bool hits_tlb = false;
  bool is_predicted = false;
  bool has_no_latency = false;
  bool has_no_inputs = false;
  bool has_no_ports = false;
  bool has_no_wrong_path = false;
  bool has_no_refill = false;
};

// When each register's newest value is ready, and from which step.
class RegisterTimes {
 public:
  void wait_for_all(const std::vector<RenamedRegister>& registers, Arrival& arrival) const {
    for (const RenamedRegister reg : registers) wait_for(arrival, ready_[reg]);
  }
  void write(const std::vector<RenamedRegister>& registers, StepIndex step, Cycle cycle) {
    for (const RenamedRegister reg : registers)
      ready_[reg] = {cycle, step, Stage::kComplete, Wait::kOperand};
  }
  Cycle ready_in(RenamedRegister reg) const { return ready_[reg].cycle; }
  bool is_written_since(RenamedRegister reg, StepIndex step) const {
    return ready_[reg].from_step != WaitEdge::kStart && ready_[reg].from_step >= step;
  }

 private:
  std::array<Arrival, kRenamedRegisterCount> ready_;
};

}  // namespace microflow
