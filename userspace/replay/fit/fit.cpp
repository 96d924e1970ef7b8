#include "replay/fit/fit.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/units.h"
#include "replay/fit/profile_choice.h"

namespace microflow {
namespace {

// Higher quantiles rest on too few timings to choose a state. p99 is fitted afterwards, by itself.
constexpr std::array kFittedQuantiles = {0.25, 0.5, 0.75, 0.9};
// The standard deviations that are tried, in steps between a family's states.
constexpr std::array kSpreads = {0.3, 0.6, 1.0, 1.5, 2.2, 3.2};
constexpr int kSteps = 8;
constexpr double kGoodP99Error = 0.25;
// Candidates within kRangeSlack of the least error fit about as well, and give the reported ranges.
// The simplest one within kChoiceSlack is chosen.
constexpr double kRangeSlack = 0.05;
constexpr double kChoiceSlack = 0.01;

// Pairs of a quantile and its latency.
using Targets = std::vector<std::pair<double, double>>;

// `less_ns` is taken off each, down to half of it.
Targets targets_of(const Distribution& target, double less_ns = 0) {
  Targets targets;
  for (const double fraction : kFittedQuantiles) {
    if (const auto ns = target.quantile(fraction); ns && *ns > 0)
      targets.emplace_back(fraction, std::max(*ns - less_ns, *ns / 2));
  }
  return targets;
}

// The root mean square of the quantiles' log ratios, the median and p90 counting double.
template <typename Quantiles>
double error_against(const Targets& targets, Quantiles latency_at) {
  double squares = 0;
  double count = 0;
  for (const auto& [fraction, ns] : targets) {
    const double importance = fraction == 0.5 || fraction == 0.9 ? 2 : 1;
    squares += importance * std::pow(std::log(std::max(latency_at(fraction), 1.0) / ns), 2);
    count += importance;
  }
  return std::sqrt(squares / count);
}

// A family's timings, in order of latency.
class MeasuredFamily {
 public:
  explicit MeasuredFamily(size_t number) : number_(number) {}
  void add(const Conditions& state, const Distribution& latency) {
    for (const auto& [ns, weight] : latency.weights())
      points_.push_back({ns, weight / latency.total_weight(), states_.size()});
    std::ranges::sort(points_, {}, &Point::ns);
    states_.push_back(state);
  }

  void add_candidates(const Targets& targets, std::vector<FitCandidate>& candidates) const {
    constexpr int kPlacesPerStep = 8;
    for (const double spread : kSpreads) {
      for (int place = -kPlacesPerStep; place <= kPlacesPerStep * std::ssize(states_); ++place) {
        std::vector<double> weights;
        weights.reserve(states_.size());
        for (size_t index = 0; index < states_.size(); ++index) {
          weights.push_back(std::exp(
              -std::pow((static_cast<double>(index) - place / double{kPlacesPerStep}) / spread, 2) /
              2));
        }
        const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
        for (double& weight : weights) weight /= total;
        const double error = error_of(weights, targets);
        candidates.push_back({{states_, std::move(weights), {}}, error, number_});
      }
    }
  }

  // In production a few calls follow a long pause or another thread, and find the machine much
  // colder than the rest do. This gives a few calls a colder state if p99 needs it.
  void add_cold_calls(std::vector<double>& weights, double p99_ns) const {
    constexpr double kShare = 0.025;
    constexpr double kLeastGain = 0.1;
    const Targets target = {{0.99, p99_ns}};
    const std::vector<double> usual = weights;
    const auto commonest = std::ranges::max_element(usual) - usual.begin();
    double least = error_of(usual, target) - kLeastGain;
    for (size_t colder = commonest + 1; colder < usual.size(); ++colder) {
      std::vector<double> mixed = usual;
      for (double& weight : mixed) weight *= 1 - kShare;
      mixed[colder] += kShare;
      if (const double error = error_of(mixed, target); error < least) {
        least = error;
        weights = mixed;
      }
    }
  }

 private:
  struct Point {
    double ns;
    double share;
    size_t state;
  };

  double error_of(const std::vector<double>& weights, const Targets& targets) const {
    double seen = 0;
    auto point = points_.begin();
    return error_against(targets, [&](double fraction) {
      for (; seen < fraction && point != points_.end(); ++point)
        seen += point->share * weights[point->state];
      return std::prev(point)->ns;
    });
  }

  size_t number_;
  std::vector<Conditions> states_;
  std::vector<Point> points_;
};

// Times a family's states, and returns their latencies by coldness. It adds finer steps where the
// latencies are near the target's.
std::map<double, Distribution> measure_family(Family family, const Distribution& hot,
                                              const Targets& targets, const Trials& trials) {
  constexpr int kMostSplits = 5;
  constexpr double kLargeStep = 1.2;
  std::map<double, Distribution> ladder = {{0, hot}};
  const auto add = [&](double coldness) {
    ladder[coldness] = trials.measure({{state_of(family, coldness)}, {1}});
  };
  const auto median_of = [](const auto& step) {
    return std::max(step->second.unchecked_quantile(0.5), 1.0);
  };
  if (state_of(family, 0).only_flushes) add(0);
  add(1);
  // If the hottest and coldest states take about as long, few steps between them are needed.
  const double change = median_of(ladder.rbegin()) / median_of(ladder.begin());
  const int stride = change < 1.15 ? kSteps : change < 1.5 ? kSteps / 2 : 1;
  for (int step = stride; step < kSteps; step += stride) add(step / double{kSteps});
  for (int split = 0; split < kMostSplits; ++split) {
    double largest = kLargeStep;
    std::optional<double> middle;
    for (auto low = ladder.begin(), high = std::next(low); high != ladder.end(); low = high++) {
      const bool matters =
          median_of(high) > targets.front().second && median_of(low) < targets.back().second;
      if (!matters || median_of(high) / median_of(low) <= largest) continue;
      largest = median_of(high) / median_of(low);
      middle = (low->first + high->first) / 2;
    }
    if (middle) add(*middle);
  }
  return ladder;
}

// Each call leaves state behind for the next, so a mix of states does not time quite like its
// parts. This times the mix itself, shifts the target to make up for the error, and fits again. It
// only chooses among states, and never adjusts a measured time.
Fit refine(Fit fit, const MeasuredFamily& family, const Targets& targets,
           const std::function<Distribution(const Fit&)>& measure) {
  constexpr int kRounds = 5;
  constexpr double kNearEnough = 0.03;
  Targets aims = targets;
  FitCandidate best{fit, HUGE_VAL};
  for (int round = 0; round < kRounds && best.error > kNearEnough; ++round) {
    const Distribution latency = measure(fit);
    const auto latency_at = [&](double fraction) {
      return std::max(latency.unchecked_quantile(fraction), 1.0);
    };
    if (const double error = error_against(targets, latency_at); error < best.error)
      best = {fit, error};
    for (size_t index = 0; index < targets.size(); ++index)
      aims[index].second *= targets[index].second / latency_at(targets[index].first);
    std::vector<FitCandidate> candidates;
    family.add_candidates(aims, candidates);
    fit = std::ranges::min(candidates, {}, &FitCandidate::error).fit;
  }
  best.fit.error = best.error;
  return best.fit;
}

// Adding one keeps events that hardly ever happen from deciding.
double distance_between(const EventCounts& wanted, const EventCounts& counted) {
  double squares = 0;
  for (const auto& [event, count] : wanted) {
    if (!counted.contains(event)) return HUGE_VAL;
    squares += std::pow(std::log((counted.at(event) + 1) / (count + 1)), 2);
  }
  return std::sqrt(squares);
}

// Drops the families whose best state is clearly further from production's counts than another's.
// Returns whether the counts could be compared.
bool constrain(std::vector<FitCandidate>& candidates, const EventCounts& counts,
               const Trials& trials) {
  constexpr double kCountSlack = 0.2;
  std::map<size_t, const FitCandidate*> best;
  for (const FitCandidate& candidate : candidates) {
    const FitCandidate*& so_far = best[candidate.family];
    if (so_far == nullptr || candidate.error < so_far->error) so_far = &candidate;
  }
  std::map<size_t, double> distances;
  double nearest = HUGE_VAL;
  for (const auto& [family, candidate] : best)
    nearest = std::min(nearest,
                       distances[family] = distance_between(counts, trials.count(candidate->fit)));
  std::erase_if(candidates, [&](const FitCandidate& each) {
    return distances[each.family] > nearest + kCountSlack;
  });
  return nearest != HUGE_VAL;
}

// Chooses the simplest family and the narrowest spread that fit well enough, and then the best
// place within them.
const FitCandidate& choose(const std::vector<FitCandidate>& candidates) {
  const double least = std::ranges::min_element(candidates, {}, &FitCandidate::error)->error;
  auto chosen = std::ranges::find_if(
      candidates, [&](const FitCandidate& each) { return each.error <= least + kChoiceSlack; });
  while (std::next(chosen) != candidates.end() && std::next(chosen)->error < chosen->error)
    ++chosen;
  return *chosen;
}

// The best fit of each family that has any of the candidates.
std::vector<FitCandidate> finalists_of(const std::vector<FitCandidate>& candidates) {
  std::vector<FitCandidate> finalists;
  for (size_t family = 0; family < kFamilyNames.size(); ++family) {
    std::vector<FitCandidate> own;
    std::ranges::copy_if(candidates, std::back_inserter(own),
                         [&](const FitCandidate& each) { return each.family == family; });
    if (own.empty()) continue;
    finalists.push_back(choose(own));
    finalists.back().fit.name = kFamilyNames.at(family);
  }
  return finalists;
}

// A function that touches little data takes as long however cold data is, but another build of it
// may not. This returns the coldest state that fits, if that is much colder than the finalists.
std::optional<Fit> coldest_data(const std::vector<FitCandidate>& candidates,
                                const std::vector<FitCandidate>& finalists) {
  constexpr double kMuchColder = 0.4;
  const auto in_dram = [](const FitCandidate& each) {
    return each.fit.keeps_order ? 0 : mean_state(each.fit).data.beyond[2];
  };
  if (candidates.empty()) return std::nullopt;
  const FitCandidate& coldest = *std::ranges::max_element(candidates, {}, in_dram);
  if (in_dram(coldest) < in_dram(std::ranges::max(finalists, {}, in_dram)) + kMuchColder)
    return std::nullopt;
  Fit fit = coldest.fit;
  fit.name = "data in DRAM";
  return fit;
}

// Widens each of the fit's aspects to cover the candidates'.
void add_ranges(Fit& fit, const std::vector<FitCandidate>& candidates) {
  fit.aspects = aspects_of(fit);
  for (const FitCandidate& candidate : candidates) {
    const std::vector<FitResult::Aspect> others = aspects_of(candidate.fit);
    for (size_t index = 0; index < others.size(); ++index) {
      fit.aspects[index].least = std::min(fit.aspects[index].least, others[index].chosen);
      fit.aspects[index].most = std::max(fit.aspects[index].most, others[index].chosen);
    }
  }
}

// The relative error of `ns`, where anything from `wanted_ns` down by the slack counts as right.
double error_with_slack(double ns, double wanted_ns, double slack_ns) {
  return ns / std::clamp(ns, std::max(wanted_ns - slack_ns, wanted_ns / 2), wanted_ns) - 1;
}

// Recorded order, and whether it matches the latencies. `nearest` is the best conditioned state.
std::pair<FitCandidate, bool> try_recorded_order(FitCandidate nearest, const FitAim& aim,
                                                 const Trials& trials) {
  // Less than kGoodError, to leave room for the final timing to differ.
  constexpr double kMostError = 0.12;
  Fit& fit = nearest.fit;
  fit.name = "recorded-order";
  fit.keeps_order = true;
  const Distribution latency = trials.rehearse(fit);
  fit.error = nearest.error = error_of_fit(aim, latency);
  const auto is_near = [&](double fraction) {
    return std::abs(error_with_slack(latency.unchecked_quantile(fraction),
                                     aim.latency.unchecked_quantile(fraction), aim.slack_ns)) <=
           kMostError;
  };
  return {nearest, is_near(0.5) && is_near(0.9)};
}

}  // namespace

const Conditions& Fit::draw(std::mt19937_64& random) const {
  return states.at(std::discrete_distribution<size_t>(weights.begin(), weights.end())(random));
}

std::string Fit::text() const {
  return keeps_order ? "as the calls before it leave the machine"
                     : "on average, " + mean_state(*this).text();
}

std::optional<std::string> obstacle_to_fitting(const Distribution& target) {
  if (!target.has_samples_for(0.9)) {
    return fmt::format(
        "production timed {}, and a fit takes {}; give the application's own latencies with "
        "--fit-to",
        count_of(target.count(), "call"), samples_needed(0.9));
  }
  if (target.quantile(0.5)) return std::nullopt;
  return "the typical call is too short for probes to time; give the application's own latencies "
         "with --fit-to";
}

Fit fit_conditions(const FitAim& aim, const EventCounts& counts, const Trials& trials) {
  const Targets targets = targets_of(aim.latency, aim.slack_ns / 2);
  const Distribution hot = trials.measure({{state_of(Family::kData, 0)}, {1}});
  std::vector<MeasuredFamily> families;
  std::vector<FitCandidate> candidates;
  for (size_t number = 0; number < kFamilyNames.size(); ++number) {
    const auto family = static_cast<Family>(number);
    trials.done(static_cast<double>(number) / (2 * kFamilyNames.size()));
    MeasuredFamily& measured = families.emplace_back(number);
    if (family == Family::kProfiledData && !trials.sample) continue;
    for (const auto& [coldness, latency] : measure_family(family, hot, targets, trials))
      measured.add(state_of(family, coldness), latency);
    measured.add_candidates(targets, candidates);
  }

  // With a profile to go by, a family need only come near the latencies to be tried.
  const double least = std::ranges::min(candidates, {}, &FitCandidate::error).error;
  const double most = std::max(least + kRangeSlack, trials.sample ? kGoodError : 0);
  std::vector<FitCandidate> outsiders = finalists_of(candidates);
  std::erase_if(candidates, [&](const FitCandidate& each) { return each.error > most; });
  std::erase_if(outsiders, [&](const FitCandidate& each) {
    return std::ranges::count(candidates, each.family, &FitCandidate::family) > 0;
  });
  const bool is_constrained =
      !counts.empty() && trials.count && constrain(candidates, counts, trials);
  std::vector<FitCandidate> finalists = finalists_of(candidates);
  const auto simplest =
      std::ranges::find(finalists, choose(candidates).family, &FitCandidate::family);
  std::rotate(finalists.begin(), simplest, simplest + 1);
  if (!is_constrained) {
    auto [in_order, matches] = try_recorded_order(finalists.front(), aim, trials);
    std::vector<FitCandidate>& list = matches ? finalists : outsiders;
    list.insert(list.begin(), std::move(in_order));
  }
  std::vector<FitResult::Candidate> tried = choose_by_profile(finalists, outsiders, trials);

  const FitCandidate& chosen = finalists.front();
  Fit fit = chosen.fit;
  if (!fit.keeps_order) {
    const Fit refined = refine(fit, families.at(chosen.family), targets, trials.rehearse);
    std::tie(fit.weights, fit.error) = std::tie(refined.weights, refined.error);
    if (const auto p99_ns = aim.latency.quantile(0.99); p99_ns && aim.has_own_tail)
      families.at(chosen.family).add_cold_calls(fit.weights, *p99_ns - aim.slack_ns / 2);
  }
  for (const auto& [event, count] : is_constrained ? counts : EventCounts())
    fit.constrained_by.push_back(event);
  for (const FitCandidate& other : std::span(finalists).subspan(1))
    fit.alternatives.push_back(other.fit);
  fit.candidates = std::move(tried);
  for (FitResult::Candidate& each : fit.candidates) {
    each.is_allowed = std::ranges::any_of(
        finalists, [&](const FitCandidate& finalist) { return finalist.fit.name == each.name; });
  }
  std::erase_if(candidates, [&](const FitCandidate& each) {
    return std::ranges::none_of(finalists, [&](const FitCandidate& finalist) {
      return finalist.family == each.family && each.error <= finalist.error + kRangeSlack;
    });
  });
  if (auto coldest = coldest_data(candidates, finalists))
    fit.alternatives.push_back(std::move(*coldest));
  add_ranges(fit, candidates);
  return fit;
}

double error_of_fit(const FitAim& aim, const Distribution& latency) {
  return error_against(targets_of(aim.latency), [&](double fraction) {
    const double wanted_ns = aim.latency.unchecked_quantile(fraction);
    return wanted_ns *
           (1 + error_with_slack(latency.unchecked_quantile(fraction), wanted_ns, aim.slack_ns));
  });
}

FitResult judge_fit(const Fit& fit, const FitAim& aim, const Distribution& held_out) {
  const Distribution& target = aim.latency;
  FitResult result{fit.name, fit.candidates, fit.profile};
  result.aspects = fit.aspects;
  result.constrained_by = fit.constrained_by;
  int good_quantiles = 0;
  for (const auto& [name, fraction] : parse_quantiles("p25,p50,p75,p90,p99")) {
    const auto wanted = target.quantile(fraction);
    const auto got = held_out.quantile(fraction);
    if (!wanted || !got || *wanted <= 0) continue;
    result.held_out.push_back({name, *wanted, *got});
    if (fraction == 0.5 || fraction == 0.9)
      good_quantiles +=
          std::abs(error_with_slack(*got, *wanted, aim.slack_ns)) <= kGoodError ? 1 : 0;
    if (fraction < 0.9) continue;
    if (fraction == 0.99)
      result.has_good_p99 =
          std::abs(error_with_slack(*got, *wanted, aim.slack_ns)) <= kGoodP99Error;
    const double in_target = 1 - target.share_up_to(*wanted);
    result.tail_quantile = name;
    if (in_target > 0)
      result.tail_unexplained = std::max(0.0, 1 - (1 - held_out.share_up_to(*wanted)) / in_target);
  }
  result.has_good_latencies = good_quantiles == 2;
  result.is_good = result.has_good_latencies && (!fit.profile || fit.profile->is_good());
  return result;
}

}  // namespace microflow
