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

  const Conditions& draw(std::mt19937_64& random) const;
  std::string text() const;
};

// Why there can be no fit to it, if there cannot.
std::optional<std::string> obstacle_to_fitting(const Distribution& target);

// `measure` times the training calls, each in a state drawn from a fit. `done` is told how far
// along this is.
Fit fit_conditions(const Distribution& target,
                   const std::function<Distribution(const Fit&)>& measure,
                   const std::function<void(double)>& done);

FitResult judge_fit(const Fit& fit, const Distribution& target, const Distribution& held_out);

}  // namespace microflow
