// The model's results for one call, which the analyses in this folder share.
#pragma once

#include <vector>

#include "explain/analysis/attribution.h"
#include "explain/analysis/loops.h"
#include "explain/analysis/sample.h"
#include "model/results/explain_result.h"

namespace microflow {

// A studied call after the model has timed it.
struct StudiedCall {
  const SampledCall& sampled;
  const DecodedCall& decoded;
  Timeline timeline;
  std::vector<LoopPosition> loops;  // by step

  const Site& site_at(StepIndex step) const { return sampled.sites[decoded.steps[step]]; }
  CodeIndex code_at(StepIndex step) const { return site_at(step).code; }
  // Returns nullopt unless both steps are in the same loop.
  std::optional<int64_t> iterations_between(StepIndex earlier, StepIndex later) const;
  // The name of the port or queue that the edge waited for; empty for any other kind of wait.
  std::string resource_of(const WaitEdge& edge) const;
};

CycleSplit split_of(const ChargedTime& time);

}  // namespace microflow
