#include "explain/core/wrong_path_timer.h"

namespace microflow {

WrongPathTimer::WrongPathTimer(const DecodedCall& call, const Outcomes& outcomes,
                               const CoreParameters& core, const RecentSteps& steps,
                               const RegisterTimes& registers, LoadStoreUnit& memory,
                               WrongPathRemains& remains)
    : call_(call),
      later_paths_(outcomes.wrong_paths),
      core_(core),
      steps_(steps),
      registers_(registers),
      memory_(memory),
      remains_(remains) {}

// Returns the cycle in which the step leaves the scheduler.
Cycle WrongPathTimer::execute(const WrongStep& step, Cycle dispatched, WrongPathUse& use) {
  const InstructionCost& cost = step.decoded->cost;
  Cycle cycle = dispatched + 1;
  for (const RenamedRegister reg : cost.address_inputs) cycle = std::max(cycle, ready_[reg]);
  Cycle issued = cycle;
  if (cost.loads) cycle = memory_.speculate(step, cycle, use) + cost.load_delay;
  for (const RenamedRegister reg : cost.inputs) cycle = std::max(cycle, ready_[reg]);
  if (!cost.inputs.empty()) issued = cycle;
  for (const RenamedRegister reg : cost.outputs) ready_[reg] = cycle + cost.latency;
  ++use.instructions;
  use.loads += cost.loads ? 1 : 0;
  use.stores += cost.stores ? 1 : 0;
  use.overwritten_returns += step.overwrites_return ? 1 : 0;
  return issued;
}

void WrongPathTimer::time(StepIndex branch, StepIndex oldest) {
  while (!later_paths_.empty() && later_paths_.front().step < branch)
    later_paths_ = later_paths_.subspan(1);
  if (later_paths_.empty() || later_paths_.front().step != branch) return;
  const TimedStep& timed = steps_[branch];
  WrongPathUse& use = remains_.uses.emplace_back(
      WrongPathUse{branch, timed[Stage::kDispatch].cycle, timed[Stage::kComplete].cycle});
  for (size_t reg = 0; reg < ready_.size(); ++reg) ready_[reg] = registers_.ready_in(reg);
  uint32_t slots = 0;
  for (StepIndex step = oldest; step <= branch; ++step) slots += call_.at(step).cost.slots;

  // These two count fractions of a cycle, in place of the slots that each cycle has left.
  double fetched = timed[Stage::kFetch].cycle;
  double dispatched = use.began;
  uint64_t fall_through = call_.at(branch).instruction.next();
  uint32_t waiting = 0;  // in the scheduler, until the end
  for (const WrongStep& step : later_paths_.front().steps) {
    const auto& [instruction, bytes, cost, site] = *step.decoded;
    fetched += std::exchange(fall_through, instruction.next()) != instruction.address
                   ? core_.taken_cycles
                   : 1.0 / core_.fetch_width;
    if (step.code_level != Level::kL1) {
      const Cycle asked =
          remains_.fetch_code(Address(instruction.address), static_cast<Cycle>(fetched));
      fetched = std::max<double>(fetched, asked + latency_of(step.code_level, core_));
    }
    dispatched = std::max(dispatched + 1.0 * cost.slots / core_.dispatch_width, fetched + 1);
    for (slots += cost.slots; slots > core_.window && oldest <= branch; ++oldest) {
      dispatched = std::max<double>(dispatched, steps_[oldest][Stage::kCommit].cycle + 1);
      slots -= call_.at(oldest).cost.slots;
    }
    if (dispatched >= use.resolved || waiting == core_.scheduler || use.loads == core_.load_queue ||
        use.stores == core_.store_queue)
      return;
    waiting += execute(step, static_cast<Cycle>(dispatched), use) >= use.resolved ? 1 : 0;
  }
}

}  // namespace microflow
