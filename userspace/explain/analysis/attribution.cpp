#include "explain/analysis/attribution.h"

#include <numeric>

namespace microflow {
namespace {

Cycle commit_cycle(const Timeline& timeline, StepIndex step) {
  return timeline.steps[step][Stage::kCommit].cycle;
}

// Cycles with an empty window, just before `step` is dispatched.
Cycle empty_cycles_before(const Timeline& timeline, StepIndex step) {
  const Cycle first = (step > 0 ? commit_cycle(timeline, step - 1) : 0) + 1;
  return std::max(timeline.steps[step][Stage::kDispatch].cycle, first) - first;
}

bool causes_flush(const Timeline& timeline, StepIndex step) {
  return timeline.steps[step].events.prediction == Prediction::kWrong;
}

// The empty cycles before `step` that are charged to a mispredicted branch just before it. They end
// when `step` is fetched: a cache miss on the correct path's code is not the branch's fault.
Cycle flushed_cycles_before(const Timeline& timeline, StepIndex step) {
  if (step == 0 || step == timeline.steps.size() || !causes_flush(timeline, step - 1)) return 0;
  const Cycle first = commit_cycle(timeline, step - 1);
  return std::min(empty_cycles_before(timeline, step),
                  std::max(timeline.steps[step][Stage::kFetch].cycle, first) - first);
}

uint64_t steps_committing_with(const Timeline& timeline, StepIndex step) {
  const Cycle cycle = commit_cycle(timeline, step);
  StepIndex first = step;
  StepIndex end = step + 1;
  while (first > 0 && commit_cycle(timeline, first - 1) == cycle) --first;
  while (end < timeline.steps.size() && commit_cycle(timeline, end) == cycle) ++end;
  return end - first;
}

bool is_back_end(Wait wait) {
  return wait == Wait::kWindow || wait == Wait::kScheduler || wait == Wait::kRegisters ||
         wait == Wait::kLoadQueue || wait == Wait::kStoreQueue || wait == Wait::kFence;
}

}  // namespace

uint64_t ChargedTime::total_parts() const {
  return std::accumulate(parts.begin(), parts.end(), uint64_t{0});
}

double ChargedTime::cycles() const { return static_cast<double>(total_parts()) / kPartsPerCycle; }

double ChargedTime::cycles(CommitState state) const {
  return static_cast<double>(parts.at(static_cast<size_t>(state))) / kPartsPerCycle;
}

ChargedTime& ChargedTime::operator+=(const ChargedTime& other) {
  for (size_t state = 0; state < parts.size(); ++state) parts[state] += other.parts[state];
  return *this;
}

ChargedTime time_charged_to(const Timeline& timeline, StepIndex step) {
  constexpr uint64_t kParts = ChargedTime::kPartsPerCycle;
  const Cycle since =
      commit_cycle(timeline, step) - (step > 0 ? commit_cycle(timeline, step - 1) : 0);
  const Cycle empty = empty_cycles_before(timeline, step);
  const Cycle stalled = since > 0 ? since - 1 - empty : 0;
  return {{kParts / steps_committing_with(timeline, step), kParts * stalled,
           kParts * flushed_cycles_before(timeline, step + 1),
           kParts * (empty - flushed_cycles_before(timeline, step))}};
}

Attribution attribute(const DecodedCall& call, const Timeline& timeline) {
  Attribution attribution{std::vector<ChargedTime>(call.instructions.size()),
                          std::vector<uint64_t>(call.instructions.size())};
  for (StepIndex step = 0; step < timeline.steps.size(); ++step) {
    attribution.instructions[call.steps[step]] += time_charged_to(timeline, step);
    ++attribution.executions[call.steps[step]];
  }
  for (const ChargedTime& time : attribution.instructions) attribution.total += time;
  return attribution;
}

// Dispatch slots are numbered from the start of the call. Slots left empty before a step are
// charged to whatever the step waited for. Those after a misprediction count as bad speculation,
// since a real core would have filled them from the wrong path.
TopDown modelled_top_down(const DecodedCall& call, const Timeline& timeline,
                          const CoreParameters& core) {
  TopDown slots;
  uint64_t next = 0;
  const auto pass_to = [&](Cycle cycle, double& category) {
    const uint64_t first = std::max(next, uint64_t{cycle} * core.dispatch_width);
    category += static_cast<double>(first - std::exchange(next, first));
  };
  for (StepIndex step = 0; step < timeline.steps.size(); ++step) {
    const TimedStep& timed = timeline.steps[step];
    if (step > 0 && causes_flush(timeline, step - 1))
      pass_to(timed[Stage::kFetch].cycle, slots.bad_speculation);
    const Arrival& dispatch = timed[Stage::kDispatch];
    pass_to(dispatch.cycle - 1, is_back_end(dispatch.wait) ? slots.back_end : slots.front_end);
    next += call.at(step).cost.slots;
    slots.retiring += call.at(step).cost.slots;
  }
  pass_to(timeline.cycles(), slots.back_end);
  const auto all = static_cast<double>(std::max<uint64_t>(next, 1));
  return {slots.retiring / all, slots.bad_speculation / all, slots.front_end / all,
          slots.back_end / all};
}

}  // namespace microflow
