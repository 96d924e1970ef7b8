#include "samplers.h"

#include <algorithm>

#include "base/error.h"

namespace microflow {
namespace {

// How many steps have passed `stage` by `cycle`. Valid only for stages that are passed in order.
StepIndex steps_past(const Timeline& timeline, Stage stage, Cycle cycle) {
  return std::ranges::upper_bound(timeline.steps, cycle, {},
                                  [&](const TimedStep& step) { return step[stage].cycle; }) -
         timeline.steps.begin();
}

SampledSteps sample_as_tip(const Timeline& timeline, Cycle cycle) {
  const StepIndex head = steps_past(timeline, Stage::kCommit, cycle - 1);
  const StepIndex committing = steps_past(timeline, Stage::kCommit, cycle) - head;
  if (committing > 0) return {head, committing};
  const bool is_flushed = head > 0 &&
                          timeline.steps[head - 1].events.prediction == Prediction::kWrong &&
                          cycle <= timeline.steps[head][Stage::kFetch].cycle;
  return {is_flushed ? head - 1 : head};
}

}  // namespace

SampledSteps sample_at(const Timeline& timeline, SamplerKind sampler, Cycle cycle) {
  const auto last = static_cast<StepIndex>(timeline.steps.size() - 1);
  switch (sampler) {
    case SamplerKind::kTip: return sample_as_tip(timeline, cycle);
    case SamplerKind::kNextCommitting: return {steps_past(timeline, Stage::kCommit, cycle - 1)};
    case SamplerKind::kLastCommitted:
      return {std::max(1U, steps_past(timeline, Stage::kCommit, cycle)) - 1};
    case SamplerKind::kDispatchTagged:
      return {std::min(last, steps_past(timeline, Stage::kDispatch, cycle - 1))};
    case SamplerKind::kSoftware: break;
  }
  return {std::min(last, steps_past(timeline, Stage::kFetch, cycle))};
}

std::array<double, kSamplerNames.size()> sampling_errors(const DecodedCall& call,
                                                         const Timeline& timeline,
                                                         SamplingPlan plan,
                                                         std::mt19937_64& random) {
  if (timeline.steps.empty() || plan.samples == 0) fail("there is nothing to sample");
  std::array<std::vector<double>, kSamplerNames.size()> profiles;
  profiles.fill(std::vector<double>(call.instructions.size()));
  std::uniform_int_distribution<uint64_t> gap(plan.mean_period - plan.mean_period / 2,
                                              plan.mean_period + plan.mean_period / 2);
  uint64_t elapsed = 0;
  for (uint64_t sample = 0; sample < plan.samples; ++sample) {
    elapsed += gap(random);
    for (size_t sampler = 0; sampler < profiles.size(); ++sampler) {
      const auto [first, count] =
          sample_at(timeline, static_cast<SamplerKind>(sampler), elapsed % timeline.cycles() + 1);
      for (StepIndex step = first; step < first + count; ++step)
        profiles[sampler][call.steps[step]] += 1.0 / count / static_cast<double>(plan.samples);
    }
  }
  const Attribution truth = attribute(call, timeline);
  std::array<double, kSamplerNames.size()> errors{};
  for (size_t sampler = 0; sampler < profiles.size(); ++sampler) {
    for (size_t index = 0; index < call.instructions.size(); ++index) {
      const double share = truth.instructions[index].cycles() / timeline.cycles();
      errors[sampler] += std::max(0.0, profiles[sampler][index] - share);
    }
  }
  return errors;
}

}  // namespace microflow
