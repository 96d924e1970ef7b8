#pragma once

#include <vector>

#include "mfir/attribution.h"
#include "mfir/loops.h"
#include "mfir/sample.h"
#include "recording/explain_result.h"

namespace microflow {

// A studied call after the model has timed it.
struct StudiedCall {
  const SampledCall& sampled;
  const DecodedCall& decoded;
  std::vector<CodeIndex> code;  // by InstructionIndex
  Timeline timeline;
  std::vector<LoopPosition> loops;  // by step

  CodeIndex code_at(StepIndex step) const { return code[decoded.steps[step]]; }
  // Nothing unless both are in one loop.
  std::optional<int64_t> iterations_between(StepIndex earlier, StepIndex later) const;
  // What the culprit of that edge held; empty if it is about no resource.
  std::string resource_of(const WaitEdge& edge) const;
};

CycleSplit split_of(const ChargedTime& time);

}  // namespace microflow
