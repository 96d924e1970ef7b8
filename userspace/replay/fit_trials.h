#pragma once

#include <vector>

#include "replay/fit.h"
#include "replay/space_replay.h"
#include "replay/timer.h"

namespace microflow {

Experiment in_fitted_states(std::string name, const Fit& fit);

// Runs a fit's trials on the training calls of one address space.
class FitTrials {
 public:
  FitTrials(SpaceReplay& space, std::vector<Subject*> training, Recipes recipes,
            TickRate& tick_rate);

  Distribution measure(const Fit& fit);
  Distribution rehearse(const Fit& fit);
  // Empty if they cannot be counted here.
  EventCounts count(const Fit& fit, const CounterEvents& events);

 private:
  void add_training_times(const std::vector<Measurement>& measurements, Distribution& latency);

  SpaceReplay& space_;
  std::vector<Subject*> training_;
  Recipes recipes_;
  TickRate& tick_rate_;
  size_t next_ = 0;
};

}  // namespace microflow
