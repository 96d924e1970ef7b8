// Tests the model's causes by experiment on the real CPU.
//
// The runner cannot make one load hit or one branch predictable. It can only change the state that
// a call starts in: it can preload that load's cache lines, or repeat the call until every branch
// is learnt. So each such change is also run through the model. A measurement counts for a cause
// only if the model predicts about the same gain for the change as for removing the cause.
#pragma once

#include <vector>

#include "explain/analysis/cause_prices.h"
#include "explain/analysis/scenario_pass.h"

namespace microflow {

// The 20% trimmed mean. Unlike the mean it ignores interrupts, and unlike the median it is not
// limited to the steps of a coarse timer.
double typical_timing(std::vector<double> timings);

// The weighted time saved, as a share of `whole`. `before` and `after` are indexed by call and then
// by run, and come from the same runs.
MeasuredGain gain_between(const std::vector<std::vector<double>>& before,
                          const std::vector<std::vector<double>>& after,
                          const std::vector<double>& weights, double whole);

// Ranks the causes by the best evidence for each, and sets aside those that the real CPU
// contradicts. `bounds` has, for each cause, the gain of an experiment that removes it and more, if
// there is one.
void weigh_evidence(const std::vector<std::optional<MeasuredGain>>& bounds, ExplainResult& result);

class Experiments {
 public:
  // The modelled cycles in `result` must have been filled in.
  Experiments(const ScenarioPass& pass, const std::vector<const SampledCall*>& calls,
              const CoreParameters& core, ExplainResult& result);

  // Adds the causes to the result, and chooses the experiments that will test them.
  void plan(const std::vector<PricedCause>& causes, Progress& progress);
  // Times the scenario and every experiment, and stores the measurements in the result.
  void run(int runs, const TickRate& tick_rate, OwnCore& own_core, Progress& progress);

 private:
  struct Trial {
    std::string change;
    double model_cycles = 0;
    size_t baseline = 0;  // the variant that it is compared with
    bool is_for_whole_call = false;
    std::vector<size_t> causes;
    std::vector<size_t> bounded_causes;  // it removes these, and others with them
  };

  // Returns the index of the variant for this intervention, reusing an equal one if there is one.
  size_t add_variant(const Intervention& intervention);
  double predicted_gain(const Trial& trial) const;
  std::string match(const PricedCause& priced, size_t rank);

  const ScenarioPass& pass_;
  const std::vector<const SampledCall*>& calls_;
  const CoreParameters& core_;
  ExplainResult& result_;
  std::vector<PassRequests> variants_;  // the first is the scenario itself
  std::vector<Trial> trials_;           // one for each variant
};

}  // namespace microflow
