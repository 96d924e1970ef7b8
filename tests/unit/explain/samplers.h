// The sampling profilers that the TIP paper compares, run on a timeline.
#pragma once

#include <random>

#include "explain/analysis/attribution.h"

namespace microflow {

enum class SamplerKind : uint8_t {
  kTip,
  kNextCommitting,  // as Intel's PEBS
  kLastCommitted,   // as a debug port's monitor
  kDispatchTagged,  // as AMD's IBS and Arm's SPE
  kSoftware,        // an interrupt, which lets all that has been fetched finish first
};
inline constexpr std::array kSamplerNames = {"tip", "next-committing", "last-committed",
                                             "dispatch-tagged", "software"};

// The steps that one sample is charged to, in equal shares.
struct SampledSteps {
  StepIndex first = 0;
  StepIndex count = 1;
};

// `cycle` is from 1 to Timeline::cycles().
SampledSteps sample_at(const Timeline& timeline, SamplerKind sampler, Cycle cycle);

struct SamplingPlan {
  Cycle mean_period = 0;  // each period is drawn from 0.5 to 1.5 times this
  uint64_t samples = 0;   // the call is repeated until there are this many
};

// Returns each sampler's error: the share of time that it charges to different instructions than
// attribute() does. All the samplers sample in the same cycles.
std::array<double, kSamplerNames.size()> sampling_errors(const DecodedCall& call,
                                                         const Timeline& timeline,
                                                         SamplingPlan plan,
                                                         std::mt19937_64& random);

}  // namespace microflow
