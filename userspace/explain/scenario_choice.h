// Decides which scenario is explained, and the state that each call starts in.
#pragma once

#include <string>

#include "explain/analysis/scenario_pass.h"
#include "measure/calibration.h"
#include "replay/fit/fit.h"
#include "replay/fit/fit_target.h"
#include "replay/replay.h"

namespace microflow {

// The default scenario is `fitted`. If there are no latencies to fit to, it is the state whose
// timer samples fall most like production's, and without those `recorded-order`.
class ScenarioChoice {
 public:
  // Fails if the options name more than one scenario, or one that is unavailable.
  ScenarioChoice(const ReplayOptions& options, const FunctionSummary& function, Progress& progress);

  SampleRequest sample_request() const;
  // Makes the choice final. For `fitted` it runs the fit, or falls back if there are too few calls.
  void settle(CallSample& sample, const Calibration& calibration, TickRate& tick_rate,
              Progress& progress);

  Scenario scenario() const { return scenario_; }
  std::string state_text() const;
  std::optional<Conditions> state_of(std::mt19937_64& random) const;
  // The same states, for a replay's timing.
  Experiment experiment() const;
  bool evicts_code() const;
  const Distribution& target() const { return target_.latency; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void give_up_fitting(const std::string& reason);
  void choose_by_samples(SpaceReplay& space, Recipes recipes, Progress& progress);
  // The scenario's only state, or the most heavily weighted state of a fit.
  std::optional<Conditions> chief_state() const;

  const ReplayOptions& options_;
  const FunctionSummary& function_;
  FitTarget target_;
  Scenario scenario_ = Scenario::kFitted;
  std::optional<Fit> fit_;
  std::optional<Conditions> custom_;
  bool has_given_up_ = false;
  std::vector<std::string> notes_;
};

}  // namespace microflow
