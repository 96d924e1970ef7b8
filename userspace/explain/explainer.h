// Explains the calls of one build, in a scenario that has been settled.
#pragma once

#include "explain/analysis/build_shift.h"
#include "explain/analysis/cause_prices.h"
#include "explain/analysis/roll_up.h"
#include "explain/explain.h"
#include "explain/parameters/measured_core.h"
#include "explain/scenario_choice.h"

namespace microflow {

// What the explanations of two builds share.
struct ExplainContext {
  const ExplainOptions& options;
  const ScenarioChoice& choice;
  const MeasuredCore& core;
  const TickRate& tick_rate;
  OwnCore& own_core;
  Progress& progress;
};

class Explainer {
 public:
  // This models the calls, and fills in the result's cycles by instruction, line and struct.
  // `production` is empty for a build that production has not run.
  Explainer(const ExplainContext& context, CallSample& sample, const Profile& production,
            ExplainResult& result);

  // Finds the causes, times the calls, and tests the causes on the real CPU.
  void find_causes();
  std::vector<LineProfile> line_profiles() const { return line_profiles_.lines(); }
  // How many fresh processes to time in.
  int runs() const;

 private:
  StudiedCall model(size_t index) const;
  void note_limits();
  void judge_model();
  void add_graphs();

  const ExplainContext& context_;
  const CoreParameters& core_;
  const std::vector<const SampledCall*>& calls_;
  ExplainResult& result_;
  SpaceOrigins origins_;
  std::optional<ScenarioPass> pass_;
  std::vector<Outcomes> outcomes_;  // for each call
  RollUp roll_up_;
  CauseFinder causes_;
  std::vector<Packing> packings_;
  LineProfiles line_profiles_;
};

}  // namespace microflow
