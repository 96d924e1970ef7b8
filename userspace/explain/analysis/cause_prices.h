// Ranks causes by how much faster the model runs without each, and joins those that one change to
// the code would remove.
#pragma once

#include <vector>

#include "explain/analysis/causes.h"

namespace microflow {

// The weighted mean of the modelled cycles of `calls`.
double mean_model_cycles(const std::vector<const SampledCall*>& calls,
                         const std::vector<Outcomes>& outcomes, const CoreParameters& core,
                         const Counterfactual& counterfactual = {});

class CausePricer {
 public:
  // The result's total cycles must have been filled in.
  CausePricer(const std::vector<const SampledCall*>& calls, const std::vector<Outcomes>& outcomes,
              const CoreParameters& core, const ExplainResult& result)
      : calls_(calls), outcomes_(outcomes), core_(core), result_(result) {}

  // Each nominee costs a run of every call.
  size_t affordable_nominees() const;
  // Returns the causes that matter, with the largest gain first.
  std::vector<PricedCause> price(std::vector<PricedCause> nominees, Progress& progress) const;
  MispredictionCost cost_of_all_mispredictions() const;

 private:
  double gain_of(const Counterfactual& change) const;
  MispredictionCost misprediction_cost(const std::set<uint64_t>& branches, double gain) const;
  bool absorb(PricedCause& larger, const PricedCause& smaller) const;

  const std::vector<const SampledCall*>& calls_;
  const std::vector<Outcomes>& outcomes_;
  const CoreParameters& core_;
  const ExplainResult& result_;
};

}  // namespace microflow
