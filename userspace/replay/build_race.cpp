#include "replay/build_race.h"

#include <algorithm>
#include <numeric>

#include "replay/builds/build_verdict.h"
#include "replay/builds/prediction.h"
#include "replay/fit/fit_trials.h"

namespace microflow {
namespace {

std::map<RowId, PairedCall> pair_calls(const Replayer& replayer,
                                       const Replayer::Measurements& baseline,
                                       const Replayer::Measurements& changed) {
  std::map<RowId, PairedCall> calls;
  for (size_t run = 0; run < changed.size(); ++run) {
    for (size_t index = 0; index < changed[run].size(); ++index) {
      const Measurement& timing = changed[run][index];
      if (!timing.refusal.empty()) continue;
      PairedCall& call = calls[timing.subject->call.id];
      call.new_ns.push_back(replayer.ns_of(timing));
      call.baseline_ns.push_back(replayer.ns_of(baseline[run][index]));
    }
  }
  return calls;
}

}  // namespace

BuildRace::BuildRace(Replayer& replayer, BuildTrial& trial, ReplayContext& context,
                     FunctionReplay& replayed)
    : replayer_(replayer), trial_(trial), context_(context), replayed_(replayed) {
  baseline_.obstacle_for = [&trial](const Subject& call) { return trial.obstacle_for(call); };
}

void BuildRace::add_state(Experiment experiment) {
  const auto known = std::ranges::find(experiments_, experiment.name, &Experiment::name);
  const size_t index = known - experiments_.begin();
  if (known == experiments_.end()) experiments_.push_back(std::move(experiment));
  if (std::ranges::count(states_, index) == 0) states_.push_back(index);
}

void BuildRace::add_fitted_states() {
  const Fit& fit = replayer_.current_fit().value();
  add_state(in_fitted_states(name_of(Scenario::kFitted), fit));
  for (const Fit& other : fit.alternatives) add_state(in_fitted_states(other.name, other));
  // Data that takes fewer lines may stay in a nearer cache, and the recording cannot tell whether
  // it would.
  const int change = trial_.change_of_footprint();
  if (change == 0) return;
  resized_fit_ = fit;
  resized_fit_.keeps_order = false;
  for (Conditions& state : resized_fit_.states) state.shift_of_converted_lines = change;
  add_state(in_fitted_states(change < 0 ? "fitted, with the smaller data one cache nearer"
                                        : "fitted, with the larger data one cache farther",
                             resized_fit_));
}

// Adds states until the baseline is faster than production in one and slower in another.
void BuildRace::surround_production(const FitResult& fit) {
  prediction_.why_wide =
      fit.profile ? "no state has production's profile" : "no state has production's latencies";
  const auto has_state = [&](auto compare) {
    return production_ns_ && std::ranges::any_of(states_, [&](size_t index) {
             const Distribution baseline =
                 replayer_.summarize_pair(changed_, baseline_.timings, "", {index}).baseline;
             return baseline.count() > 0 &&
                    compare(baseline.unchecked_quantile(0.5), *production_ns_);
           });
  };
  const auto add_and_time = [&](Experiment experiment) {
    add_state(std::move(experiment));
    time_up_to(context_.options.runs, states_);
  };
  if (!replayer_.current_fit()->keeps_order) add_and_time({name_of(Scenario::kRecordedOrder)});
  if (!has_state(std::less_equal())) add_and_time(in_state(name_of(Scenario::kBest), {}));
  if (!has_state(std::greater_equal()))
    add_and_time(in_state(name_of(Scenario::kAdverse), Conditions::adverse()));
}

void BuildRace::add_extremes(const std::string& reason) {
  prediction_.why_wide = reason;
  add_state({name_of(Scenario::kRecordedOrder)});
  add_state(in_state(name_of(Scenario::kAdverse), Conditions::adverse()));
  add_state(in_state(name_of(Scenario::kBest), {}));
}

void BuildRace::time_up_to(size_t runs, const std::vector<size_t>& experiments) {
  changed_.resize(experiments_.size());
  baseline_.timings.resize(experiments_.size());
  for (size_t run = 0; run < runs; ++run) {
    std::vector<size_t> due = experiments;
    std::erase_if(due, [&](size_t index) { return changed_[index].size() > run; });
    if (due.empty()) continue;
    // A scenario that repeats calls comes last, since it trains the predictors for what follows.
    std::stable_partition(due.begin(), due.end(), [&](size_t index) {
      return experiments_[index].name != name_of(Scenario::kBest);
    });
    std::vector<Experiment> chosen;
    chosen.reserve(due.size());
    for (const size_t index : due) chosen.push_back(experiments_[index]);
    replayer_.show(fmt::format("run {} of {}, both builds", run + 1, runs), Replayer::kFitted, 1,
                   static_cast<double>(run) / static_cast<double>(runs));
    auto pairs = trial_.run(static_cast<int>(run), chosen, replayer_.recipes(),
                            [&](const TimingSession& each) { replayer_.add_clock_readings(each); });
    for (size_t place = 0; place < due.size(); ++place) {
      baseline_.timings[due[place]].push_back(std::move(pairs[place][0]));
      changed_[due[place]].push_back(std::move(pairs[place][1]));
    }
  }
}

std::string BuildRace::remedy() const {
  const auto& fit = replayer_.current_fit();
  if (!fit) return "a fit to production";
  if (!prediction_.why_wide.empty())
    return "a replay on a machine like production's, or a recording with --probes patch";
  return "more timer samples, from a longer recording or a larger --budget";
}

void BuildRace::update_prediction(double alpha) {
  const ReplayOptions& options = context_.options;
  ComparisonOptions comparing = options.comparison;
  comparing.alpha = alpha;
  prediction_.remedy = remedy();
  prediction_.states.clear();
  for (const size_t index : states_) {
    prediction_.states.push_back(
        replayer_.summarize_pair(changed_, baseline_.timings, experiments_[index].name, {index}));
  }
  predict(prediction_, replayed_.production.function.name, production_ns_, comparing);
}

// Each further look could pass a slow build by chance. So the runs are doubled between looks, and
// the chance that an interval misses is halved.
void BuildRace::settle_gate(ReplayResult& result) {
  const ReplayOptions& options = context_.options;
  double alpha = options.comparison.alpha;
  for (std::vector<size_t> open; !(open = open_states(prediction_, *options.gate)).empty();) {
    for (size_t& each : open) each = states_[each];
    const size_t before = changed_[open.front()].size();
    const auto has_time = [&] { return monotonic_ns() - began_ns_ < *options.gate_time_ns; };
    for (size_t runs = before + 1; runs <= 2 * before && has_time(); ++runs) time_up_to(runs, open);
    prediction_.ran_out_of_time = changed_[open.front()].size() == before;
    if (prediction_.ran_out_of_time) return;
    replayer_.read_clock(result);
    update_prediction(alpha /= 2);
  }
}

void BuildRace::run(ReplayResult& result) {
  const ReplayOptions& options = context_.options;
  replayer_.trace();

  experiments_ = replayer_.plan_experiments();
  trial_.relate_footprints();
  const size_t scenario_count = experiments_.size();
  const bool predicts = replayer_.wants(Scenario::kFitted) && !replayer_.spaces().empty();
  if (predicts)
    replayer_.current_fit() ? add_fitted_states() : add_extremes(replayer_.why_no_fit());
  std::vector<size_t> all(experiments_.size());
  std::iota(all.begin(), all.end(), 0);
  time_up_to(options.runs, all);
  const bool was_timed = replayer_.read_clock(result);
  if (predicts && was_timed) {
    if (const auto fit = replayer_.judged_fit(baseline_.timings)) {
      const auto median = std::ranges::find(fit->held_out, "p50", &FitResult::Error::quantile);
      if (median != fit->held_out.end()) production_ns_ = median->target_ns;
      // With production's profile, it is the right kind of state even if this machine is slower.
      if (!(fit->profile ? fit->profile->is_good() : fit->is_good)) surround_production(*fit);
    }
    update_prediction(options.comparison.alpha);
    if (options.gate_time_ns && trial_.result({}).wrong.empty()) settle_gate(result);
  }
  replayer_.report(changed_, &baseline_, result);

  BuildResult& build =
      replayed_.build.emplace(trial_.result(replayed_.production.latency.quantile(0.99)));
  if (!was_timed) return;
  if (predicts) build.prediction = std::move(prediction_);
  if (scenario_count == 0) return;
  // Slower inputs are sought in the last scenario, which is the steadiest.
  const size_t last = scenario_count - 1;
  build.slower_in = experiments_[last].name;
  build.slower = find_slower_calls(pair_calls(replayer_, baseline_.timings[last], changed_[last]),
                                   replayer_.resolution_ns());
}

}  // namespace microflow
