// Finds machine states in which calls take as long as they did in production.
//
// A family is a series of states from hot to cold, each of which is timed on some of the calls.
// A fit is a family, a place in it, and a spread: each call draws its own state from around that
// place. So every fitted time is one that was measured, in a state that the machine was really in.
//
// Several families can usually match the latencies. Production's profile chooses among those.
#pragma once

#include <functional>
#include <optional>
#include <random>
#include <vector>

#include "measure/conditions.h"
#include "model/results/replay_result.h"

namespace microflow {

// A good fit has p50 and p90 within this of production's.
inline constexpr double kGoodError = 0.15;

// The latencies that a fit aims at.
struct FitAim {
  Distribution latency;
  // Probes may have made each of them longer by up to this much.
  double slack_ns = 0;
  // Whether the operating system's part has been taken out, so that p99 is worth aiming at too.
  bool has_own_tail = false;
};

struct Fit {
  std::vector<Conditions> states;
  std::vector<double> weights;
  std::vector<FitResult::Aspect> aspects;
  std::vector<std::string> constrained_by;
  double error = 0;  // its error in a rehearsal (see Trials); as error_of_fit() gives it
  std::string name;
  // If set, calls run in recorded order with no conditioning, and `states` are only the nearest.
  bool keeps_order = false;
  std::optional<ProfileMatch> profile;
  std::vector<FitResult::Candidate> candidates;
  std::vector<Fit> alternatives;  // that the evidence allows too

  const Conditions& draw(std::mt19937_64& random) const;
  std::string text() const;
};

// Why no fit to those latencies is possible, if none is.
std::optional<std::string> obstacle_to_fitting(const Distribution& target);

// What a fit may ask of the training calls. Each runs in a state that is drawn from the fit.
struct Trials {
  std::function<Distribution(const Fit&)> measure;
  // Like `measure`, but in the way that results are timed: in a fresh process, once through all the
  // calls.
  std::function<Distribution(const Fit&)> rehearse;
  // Counts events. It is used only if production has counts that can be compared.
  std::function<EventCounts(const Fit&)> count;
  // Is told how far along the fit is.
  std::function<void(double)> done;
  // Compares its profile with production's. It is unset if production has too few samples.
  std::function<std::optional<ProfileMatch>(const Fit&)> sample;
};

// Where several states fit the latencies about equally well, production's event `counts` and its
// profile decide between them.
Fit fit_conditions(const FitAim& aim, const EventCounts& counts, const Trials& trials);

// Roughly the relative error of `latency` at the quantiles that a fit aims at.
double error_of_fit(const FitAim& aim, const Distribution& latency);

FitResult judge_fit(const Fit& fit, const FitAim& aim, const Distribution& held_out);

}  // namespace microflow
