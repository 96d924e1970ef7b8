// Tries causes on the real CPU.
//
// The runner cannot make one load hit or one branch predictable. It can only change the state that
// a call starts in: load that load's lines, or repeat the call until every branch is learnt. So the
// model goes through each such change too, and a measurement counts for a cause only if the model
// says that the change gains what the cause's own removal does.
#pragma once

#include <vector>

#include "mfir/causes.h"
#include "mfir/scenario_pass.h"

namespace microflow {

// The mean of the middle three fifths, which interrupts and a coarse counter both leave alone.
double typical_timing(std::vector<double> timings);

// From each call's timings in the same runs, and its weight. As a share of `whole`.
MeasuredGain gain_between(const std::vector<std::vector<double>>& before,
                          const std::vector<std::vector<double>>& after,
                          const std::vector<double>& weights, double whole);

class Experiments {
 public:
  // `result` has its modelled cycles.
  Experiments(const ScenarioPass& pass, const std::vector<const SampledCall*>& calls,
              const CoreParameters& core, ExplainResult& result);

  // Adds the causes to the result.
  void plan(const std::vector<PricedCause>& causes, Progress& progress);
  // Gives the result all that is measured.
  void run(int runs, const TickRate& tick_rate, OwnCore& own_core, Progress& progress);

 private:
  struct Trial {
    std::string change;
    double model_cycles = 0;
    size_t baseline = 0;  // the variant that it is compared with
    bool is_for_whole_call = false;
    std::vector<size_t> causes;
  };

  // Returns its place among the variants. One that equals an earlier one is not added.
  size_t add_variant(const Intervention& intervention);
  double predicted_gain(const Trial& trial) const;
  std::string match(const PricedCause& priced, size_t rank);

  const ScenarioPass& pass_;
  const std::vector<const SampledCall*>& calls_;
  const CoreParameters& core_;
  ExplainResult& result_;
  std::vector<PassShots> variants_;  // the first is the scenario itself
  std::vector<Trial> trials_;        // for each
};

}  // namespace microflow
