#include "explain/analysis/experiments.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/units.h"

namespace microflow {
namespace {

constexpr size_t kTrimmedFifths = 5;
constexpr double kLeastGainToTry = 0.02;
// An experiment can test a cause if their predicted gains differ by no more than either of these.
// The first is a share of the call's time, and the second a share of the cause's gain.
constexpr double kMostGainGap = 0.01;
constexpr double kMostRelativeGainGap = 0.2;

// Replaces the highest and the lowest fifth of the values with the nearest remaining value.
std::vector<double> winsorized(std::vector<double> values) {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  const size_t trimmed = values.size() / kTrimmedFifths;
  for (double& value : values)
    value = std::clamp(value, sorted[trimmed], sorted[sorted.size() - 1 - trimmed]);
  return values;
}

bool are_same_requests(const PassRequests& a, const PassRequests& b) {
  return std::ranges::equal(a, b, [](const TimingRequest& first, const TimingRequest& second) {
    return first.warm_ups == second.warm_ups &&
           first.preparation.actions == second.preparation.actions;
  });
}

std::string change_made_by(const Intervention& intervention) {
  const bool is_whole = intervention.is_for_whole_call();
  switch (intervention.kind) {
    case Intervention::Kind::kLoadData:
      return is_whole ? "loading all the data beforehand" : "loading that data beforehand";
    case Intervention::Kind::kWarmTlb:
      return is_whole ? "touching all its pages beforehand" : "touching those pages beforehand";
    case Intervention::Kind::kKeepCode: return "leaving the code in the caches";
    case Intervention::Kind::kTrainBranches: return "training the predictors on each call";
    case Intervention::Kind::kTouchFirst:
    case Intervention::Kind::kNone: break;
  }
  return "";
}

std::optional<Intervention> intervention_for(const Counterfactual& change) {
  if (!change.cache_hits.empty()) return {{Intervention::Kind::kLoadData, change.cache_hits}};
  if (!change.cached_lines.empty())
    return {{Intervention::Kind::kLoadData, {}, change.cached_lines}};
  if (!change.tlb_hits.empty()) return {{Intervention::Kind::kWarmTlb, change.tlb_hits}};
  if (!change.predicted.empty()) return {{Intervention::Kind::kTrainBranches}};
  if (change.has_warm_code) return {{Intervention::Kind::kKeepCode}};
  return std::nullopt;
}

}  // namespace

double typical_timing(std::vector<double> timings) {
  std::ranges::sort(timings);
  const auto trimmed = static_cast<ptrdiff_t>(timings.size() / kTrimmedFifths);
  return std::accumulate(timings.begin() + trimmed, timings.end() - trimmed, 0.0) /
         static_cast<double>(std::ssize(timings) - 2 * trimmed);
}

// Uses Yuen's confidence interval for trimmed means: the interval of the winsorized values, widened
// to allow for the values that were trimmed.
MeasuredGain gain_between(const std::vector<std::vector<double>>& before,
                          const std::vector<std::vector<double>>& after,
                          const std::vector<double>& weights, double whole) {
  const size_t runs = before.front().size();
  double saved = 0;
  std::vector<double> saved_by_run(runs);
  for (size_t call = 0; call < weights.size(); ++call) {
    saved += weights[call] * (typical_timing(before[call]) - typical_timing(after[call]));
    const std::vector<double> first = winsorized(before[call]);
    const std::vector<double> second = winsorized(after[call]);
    for (size_t run = 0; run < runs; ++run)
      saved_by_run[run] += weights[call] * (first[run] - second[run]);
  }
  MeasuredGain gain{saved / whole};
  if (const auto interval = interval_of_mean(saved_by_run)) {
    const size_t kept = runs - 2 * (runs / kTrimmedFifths);
    const double reach = (interval->second - interval->first) / 2 * static_cast<double>(runs) /
                         static_cast<double>(kept) / whole;
    gain.interval = {gain.value - reach, gain.value + reach};
  }
  return gain;
}

void weigh_evidence(const std::vector<std::optional<MeasuredGain>>& bounds, ExplainResult& result) {
  // A cause is contradicted if it is sure to gain less than this share of the prediction.
  constexpr double kLeastShareOfPrediction = 1.0 / 3;
  std::vector<RankedCause> causes = std::exchange(result.causes, {});
  for (size_t rank = 0; rank < causes.size(); ++rank) {
    RankedCause& cause = causes[rank];
    const std::optional<MeasuredGain>& evidence =
        cause.measured_gain ? cause.measured_gain : bounds[rank];
    if (!cause.measured_gain && evidence && evidence->value < cause.predicted_gain)
      cause.measured_bound = std::max(evidence->value, 0.0);
    const bool is_contradicted =
        evidence && evidence->interval &&
        evidence->interval->second < kLeastShareOfPrediction * cause.predicted_gain;
    (is_contradicted ? result.contradicted : result.causes).push_back(std::move(cause));
  }
  std::ranges::stable_sort(result.causes, std::greater(), &RankedCause::gain);
  std::ranges::stable_sort(result.experiments, std::greater(),
                           [](const NativeExperiment& each) { return each.measured_gain.value; });
}

Experiments::Experiments(const ScenarioPass& pass, const std::vector<const SampledCall*>& calls,
                         const CoreParameters& core, ExplainResult& result)
    : pass_(pass),
      calls_(calls),
      core_(core),
      result_(result),
      variants_{pass.requests()},
      trials_{{"", result.cycles.total()}} {}

size_t Experiments::add_variant(const Intervention& intervention) {
  PassRequests requests = pass_.requests(intervention);
  const auto known = std::ranges::find_if(
      variants_, [&](const PassRequests& each) { return are_same_requests(each, requests); });
  if (known != variants_.end()) return known - variants_.begin();
  // Repeating a call also warms its data and its page tables. To credit the predictors with only
  // their own gain, compare with a variant that does just that warming.
  const size_t baseline = intervention.kind == Intervention::Kind::kTrainBranches
                              ? add_variant({Intervention::Kind::kTouchFirst})
                              : 0;
  trials_.push_back({change_made_by(intervention),
                     mean_model_cycles(calls_, pass_.model(requests), core_), baseline,
                     intervention.is_for_whole_call()});
  variants_.push_back(std::move(requests));
  return variants_.size() - 1;
}

double Experiments::predicted_gain(const Trial& trial) const {
  return (trials_[trial.baseline].model_cycles - trial.model_cycles) / result_.cycles.total();
}

// Finds an experiment for the cause. Returns its description, or the reason why there is none.
std::string Experiments::match(const PricedCause& priced, size_t rank) {
  const double gain = priced.cause.predicted_gain;
  const auto intervention = intervention_for(priced.counterfactual);
  if (!intervention) return "no state of the real CPU takes it away";
  if (gain < kLeastGainToTry) return "too small to measure";
  const size_t variant = add_variant(*intervention);
  if (variant == 0) return "this state of the CPU is already as warm as an experiment can make it";
  if (const size_t whole = add_variant({intervention->kind});
      predicted_gain(trials_[whole]) > (1 - kMostRelativeGainGap) * gain)
    trials_[whole].bounded_causes.push_back(rank);
  Trial& trial = trials_[variant];
  if (std::abs(predicted_gain(trial) - gain) >
      std::max(kMostGainGap, kMostRelativeGainGap * gain)) {
    return fmt::format(
        "{} {}", change_made_by(*intervention),
        predicted_gain(trial) > gain ? "takes other causes away too" : "does not take it all away");
  }
  trial.causes.push_back(rank);
  return change_made_by(*intervention);
}

void Experiments::plan(const std::vector<PricedCause>& causes, Progress& progress) {
  using Kind = Intervention::Kind;
  const bool is_cut = std::ranges::any_of(
      result_.calls, [](const ExplainedCall& call) { return call.weight > 0 && call.is_cut(); });
  progress.status("modelling the experiments");
  for (const Kind kind : {Kind::kLoadData, Kind::kWarmTlb, Kind::kKeepCode, Kind::kTrainBranches}) {
    if (!is_cut) add_variant({kind});
  }
  for (const PricedCause& priced : causes) {
    const size_t rank = result_.causes.size();
    result_.causes.emplace_back(priced.cause).experiment =
        is_cut ? "the model has only part of the call" : match(priced, rank);
  }
  // Drop the experiments that test no cause. Baselines are whole-call variants, which come first
  // and are kept, so their indexes stay valid.
  for (size_t variant = trials_.size(); --variant > 0;) {
    if (trials_[variant].is_for_whole_call || !trials_[variant].causes.empty()) continue;
    trials_.erase(trials_.begin() + static_cast<ptrdiff_t>(variant));
    variants_.erase(variants_.begin() + static_cast<ptrdiff_t>(variant));
  }
}

void Experiments::run(int runs, const TickRate& tick_rate, OwnCore& own_core, Progress& progress) {
  const PassTimings timings = pass_.time(variants_, runs, tick_rate, own_core, progress);
  result_.runs = timings.runs;
  result_.was_core_shared = timings.was_core_shared;
  if (timings.was_core_shared) {
    result_.notes.emplace_back(
        "The core's other thread was running, which can make the measured calls twice as slow, and "
        "which the model leaves out. "
        "A longer --wait may find it idle.");
  }
  result_.ns_per_cycle = timings.ns_per_cycle;
  result_.resolution_ns = timings.resolution_ns;
  std::vector<double> weights;
  double mean = 0;
  for (ExplainedCall& call : result_.calls) {
    call.measured_cycles = typical_timing(timings.cycles.front()[weights.size()]);
    mean += call.weight * call.measured_cycles;
    weights.push_back(call.weight);
  }
  if (mean * timings.ns_per_cycle >= timings.resolution_ns) result_.measured_cycles = mean;
  std::vector<std::optional<MeasuredGain>> bounds(result_.causes.size());
  for (size_t variant = 1; variant < trials_.size(); ++variant) {
    const Trial& trial = trials_[variant];
    std::optional<MeasuredGain> gain;
    if (result_.measured_cycles)
      gain = gain_between(timings.cycles[trial.baseline], timings.cycles[variant], weights, mean);
    if (gain && trial.is_for_whole_call && !trial.change.empty())
      result_.experiments.push_back({trial.change, predicted_gain(trial), *gain});
    for (const size_t rank : trial.causes) {
      result_.causes[rank].measured_gain = gain;
      if (!gain) result_.causes[rank].experiment = "the call is too short to time";
    }
    for (const size_t rank : trial.bounded_causes) bounds[rank] = gain;
  }
  weigh_evidence(bounds, result_);
}

}  // namespace microflow
