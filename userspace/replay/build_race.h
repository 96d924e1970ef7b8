// Times one function in two builds: in the scenarios that were asked for, and in each state that
// production may be in. A gate goes on adding runs, in the states that are still open.
#pragma once

#include "base/clock.h"
#include "replay/replayer.h"

namespace microflow {

class BuildRace {
 public:
  BuildRace(Replayer& replayer, BuildTrial& trial, ReplayContext& context,
            FunctionReplay& replayed);

  void run(ReplayResult& result);

 private:
  // Adds the experiment to the prediction's states, and to those that are timed if it is new.
  void add_state(Experiment experiment);
  void add_fitted_states();
  // For when the fit is poor, and for when there is none.
  void surround_production(const FitResult& fit);
  void add_extremes(const std::string& reason);
  // Times those of these experiments that have had fewer than `runs`.
  void time_up_to(size_t runs, const std::vector<size_t>& experiments);
  void update_prediction(double alpha);
  void settle_gate(ReplayResult& result);
  std::string remedy() const;

  Replayer& replayer_;
  BuildTrial& trial_;
  ReplayContext& context_;
  FunctionReplay& replayed_;
  const int64_t began_ns_ = monotonic_ns();

  std::vector<Experiment> experiments_;
  std::vector<size_t> states_;  // the prediction's, as indexes of `experiments_`
  Replayer::Timings changed_;
  Replayer::Baseline baseline_;
  std::optional<double> production_ns_;  // the median that the fit aims at
  Fit resized_fit_;
  BuildPrediction prediction_;
};

}  // namespace microflow
