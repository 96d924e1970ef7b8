// The steps of replaying one function's calls. function_replay.cpp puts them in order, both for a
// plain replay and for a comparison of two builds.
#pragma once

#include <functional>
#include <list>

#include "base/progress.h"
#include "measure/calibration.h"
#include "measure/timer.h"
#include "replay/builds/build_trial.h"
#include "replay/fit/fit.h"
#include "replay/fit/fit_target.h"
#include "replay/scenarios/counting.h"
#include "replay/scenarios/options.h"
#include "sandbox/recorded_memory.h"

namespace microflow {

// What the replays of all of a recording's functions share.
struct ReplayContext {
  const ReplayOptions& options;
  Recording& recording;
  Progress& progress;
  RecordedObjects objects;
  Counting counting;
  BuildFiles builds;
  TickRate tick_rate;
  OwnCore own_core;
  std::vector<double> widths;              // of the core, while calls were timed
  std::optional<Calibration> calibration;  // once it has been needed
};

class Replayer {
 public:
  // For each run.
  using Measurements = std::vector<std::vector<Measurement>>;
  // For each experiment.
  using Timings = std::vector<Measurements>;

  // What a report is compared with, for --binary.
  struct Baseline {
    Timings timings;
    // Why a call that the recorded build replays was not timed, if it was not.
    std::function<std::optional<Verdict>(const Subject&)> obstacle_for;
  };

  // How much of the progress bar is filled after each step.
  static constexpr double kChecked = 0.25;
  static constexpr double kTraced = 0.35;
  static constexpr double kFitted = 0.55;

  Replayer(ReplayContext& context, FunctionReplay& replayed)
      : context_(context),
        options_(context.options),
        replayed_(replayed),
        function_(replayed.production.function) {}

  // Chooses the calls, and gives each its verdict.
  void check();
  // Finds the cache lines that each call touches, if any scenario needs them.
  void trace();
  // Fits the machine's state, if that is wanted, and returns the passes that are to be timed.
  std::vector<Experiment> plan_experiments();
  Timings time_experiments(const std::vector<Experiment>& all);
  void add_clock_readings(const TimingSession& session);
  // Works out the timer's cost and the CPU's speed. False if nothing has been timed.
  bool read_clock(ReplayResult& result);
  // Whether the fitted state no longer times the training calls as it did when it was chosen.
  bool has_machine_changed(const Timings& timings) const;
  // Fills in the function's result. `baseline` is null unless builds are compared.
  void report(const Timings& timings, const Baseline* baseline, ReplayResult& result);
  ScenarioResult summarize_pair(const Timings& changed, const Timings& baseline,
                                const std::string& name,
                                const std::vector<size_t>& experiments) const;
  // Nothing if there is no fit.
  std::optional<FitResult> judged_fit(const Timings& timings) const;
  // The part of report() that needs no timings.
  void count_calls();

  // Shows `fraction` of the way from one point of the progress bar to another.
  void show(const std::string& what, double from, double to, double fraction);
  const std::vector<Subject>& subjects() const { return subjects_; }
  const std::list<SpaceReplay>& spaces() const { return spaces_; }
  std::vector<CacheRule> cache_rules() const;
  const std::optional<Fit>& current_fit() const { return fit_; }
  const std::string& why_no_fit() const { return why_no_fit_; }
  bool wants(Scenario scenario) const;
  Recipes recipes_for(const Conditions& conditions);
  Recipes recipes() const { return recipes_; }
  // These two need read_clock() to have succeeded.
  double ns_of(const Measurement& measurement) const;
  double resolution_ns() const { return clock_->resolution_ns(); }

 private:
  std::function<void()> call_counter(const char* what, double from, double to);
  void choose_subjects();
  void reject_other_work();
  SpaceReplay& largest_space();
  void fit();
  std::vector<size_t> experiments_of(Scenario scenario) const;
  void plan_custom();
  ScenarioResult summarize(const Timings& all, const std::string& name,
                           const std::vector<size_t>& experiments,
                           const std::function<bool(const Subject&)>& includes = {}) const;
  std::string state_text(Scenario scenario) const;
  void add_executions(const Measurements& runs, const std::string& name, const Baseline* baseline,
                      ReplayResult& result) const;
  void report(Scenario scenario, const Timings& timings, const Baseline* baseline,
              ReplayResult& result);

  ReplayContext& context_;
  const ReplayOptions& options_;
  FunctionReplay& replayed_;
  const Function& function_;

  std::vector<Subject> subjects_;
  std::list<SpaceReplay> spaces_;
  Recipes recipes_;
  std::set<const Subject*> training_;
  FitTarget fit_target_;
  std::optional<Fit> fit_;
  std::string why_no_fit_;
  std::vector<std::pair<Scenario, Experiment>> experiments_;
  std::vector<CounterResult> counters_;  // for each experiment
  std::vector<double> timer_ticks_;
  std::vector<double> chain_ticks_;
  std::optional<Clock> clock_;
};

}  // namespace microflow
