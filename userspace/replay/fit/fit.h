// Finds machine states in which calls take as long as they did in production.
//
// A family is a series of states from hot to cold, each of which is timed on some of the calls.
// A fit is a family, a place in it, and a spread: each call draws its own state from around that
// place. So every fitted time is one that was measured, in a state that the machine was really in.
#pragma once

#include <functional>
#include <optional>
#include <random>
#include <vector>

#include "recording/replay_result.h"
#include "replay/conditions.h"

namespace microflow {

struct Fit {
  std::vector<Conditions> states;
  std::vector<double> weights;
  std::vector<FitResult::Aspect> aspects;
  std::vector<std::string> constrained_by;
  double error = 0;  // when it was rehearsed; see error_of_fit()

  const Conditions& draw(std::mt19937_64& random) const;
  std::string text() const;
};

// Why there can be no fit to it, if there cannot.
std::optional<std::string> obstacle_to_fitting(const Distribution& target);

// What a fit may ask of the training calls. Each runs in a state that is drawn from the fit.
struct Trials {
  std::function<Distribution(const Fit&)> measure;
  // Likewise, but as the results will be: in a fresh process, once through all of the calls.
  std::function<Distribution(const Fit&)> rehearse;
  // Only if production has counts that can be compared.
  std::function<EventCounts(const Fit&)> count;
  // Is told how far along the fit is.
  std::function<void(double)> done;
};

// Among the states whose latencies fit about equally well, `counts` choose.
Fit fit_conditions(const Distribution& target, const EventCounts& counts, const Trials& trials);

// About the share by which the quantiles that a fit aims at are off.
double error_of_fit(const Distribution& target, const Distribution& latency);

FitResult judge_fit(const Fit& fit, const Distribution& target, const Distribution& held_out);

}  // namespace microflow
