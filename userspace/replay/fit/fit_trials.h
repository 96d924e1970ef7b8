// Makes the measurements that fit_conditions() asks for.
#pragma once

#include <vector>

#include "measure/timer.h"
#include "model/summary.h"
#include "replay/fit/fit.h"
#include "replay/scenarios/space_replay.h"

namespace microflow {

inline constexpr size_t kLeastCallsToFit = 10;

Experiment in_fitted_states(std::string name, const Fit& fit);

// Production's event counts, if a fit here can go by them.
EventCounts comparable_counts(const FunctionSummary& production, bool has_own_target);

// Runs a fit's trials on the training calls of one address space.
class FitTrials {
 public:
  FitTrials(SpaceReplay& space, std::vector<Subject*> training, Recipes recipes,
            TickRate& tick_rate);

  // See fit_conditions(). `done` is told how far along it is.
  Fit fit_to(const FitAim& aim, const EventCounts& counts, const Profile& profile,
             const std::function<void(double)>& done);

 private:
  Distribution measure(const Fit& fit);
  Distribution rehearse(const Fit& fit);
  // Empty if they cannot be counted here.
  EventCounts count(const Fit& fit, const CounterEvents& events);
  void add_training_times(const std::vector<Measurement>& measurements, Distribution& latency);

  SpaceReplay& space_;
  std::vector<Subject*> training_;
  Recipes recipes_;
  TickRate& tick_rate_;
  size_t next_ = 0;
};

}  // namespace microflow
