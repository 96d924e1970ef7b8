// Settles which scenario is explained, and what state each call then starts in.
#pragma once

#include <string>

#include "mfir/scenario_pass.h"
#include "replay/calibration.h"
#include "replay/fit.h"
#include "replay/replay.h"

namespace microflow {

// Unless one is asked for, it is `fitted`; or `recorded-order` where there is nothing to fit to.
class ScenarioChoice {
 public:
  // Fails if the options name more than one, or one that cannot be had.
  ScenarioChoice(const ReplayOptions& options, const FunctionSummary& function, Progress& progress);

  SampleRequest sample_request() const;
  // Fits, if that is the scenario.
  void settle(CallSample& sample, const Calibration& calibration, TickRate& tick_rate,
              Progress& progress);

  Scenario scenario() const { return scenario_; }
  std::string state_text() const;
  std::optional<Conditions> state_of(std::mt19937_64& random) const;
  const Distribution& target() const { return target_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void give_up_fitting(const std::string& reason);
  // The one state that the scenario has, or the likeliest of a fit.
  std::optional<Conditions> chief_state() const;

  const ReplayOptions& options_;
  const FunctionSummary& function_;
  Distribution target_;
  Scenario scenario_ = Scenario::kFitted;
  std::optional<Fit> fit_;
  std::vector<std::string> notes_;
};

}  // namespace microflow
