#include "replay/fit.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/units.h"

namespace microflow {
namespace {

// Higher ones are mostly the kernel's doing, which no state of the caches should be bent to match.
constexpr std::array kFittedQuantiles = {0.25, 0.5, 0.75, 0.9};
// In steps between a family's states.
constexpr std::array kSpreads = {0.3, 0.6, 1.0, 1.5, 2.2, 3.2};
constexpr int kSteps = 8;
constexpr double kGoodError = 0.15;
// States within this of the best fit about as well, and the simplest within the second is chosen.
constexpr double kRangeSlack = 0.05;
constexpr double kChoiceSlack = 0.01;

double ramp(double value, double from, double to) {
  return std::clamp((value - from) / (to - from), 0.0, 1.0);
}

Residency gradually(double coldness) {
  return {{ramp(coldness, 0, 0.25), ramp(coldness, 0.125, 0.625), ramp(coldness, 0.375, 1)}};
}

// Simplest first.
enum class Family : uint8_t { kData, kMemoryAndTlb, kFrontEnd, kEverything };
constexpr std::array kFamilies = {Family::kData, Family::kMemoryAndTlb, Family::kFrontEnd,
                                  Family::kEverything};

Conditions state_of(Family family, double coldness) {
  Conditions state{.branches = Branches::kRecordedOrder, .evicts_rare_lines = true};
  if (family == Family::kData || family == Family::kEverything) state.data = gradually(coldness);
  if (family == Family::kMemoryAndTlb) state.data.beyond.fill(coldness);
  if (family == Family::kMemoryAndTlb || family == Family::kEverything) {
    state.cold_tlb_share = ramp(coldness, 0, 0.5);
    state.cold_page_table_share = ramp(coldness, 0.5, 1);
  }
  if (family == Family::kFrontEnd || family == Family::kEverything) {
    state.code = gradually(coldness);
    state.cold_branch_share = ramp(coldness, 0, 0.75);
  }
  return state;
}

Conditions mean_state(const Fit& fit) {
  Conditions mean{.branches = Branches::kRecordedOrder};
  for (size_t index = 0; index < fit.states.size(); ++index) {
    const Conditions& state = fit.states[index];
    const double weight = fit.weights[index];
    for (size_t level = 0; level < mean.data.beyond.size(); ++level) {
      mean.data.beyond.at(level) += weight * state.data.beyond.at(level);
      mean.code.beyond.at(level) += weight * state.code.beyond.at(level);
    }
    mean.cold_tlb_share += weight * state.cold_tlb_share;
    mean.cold_page_table_share += weight * state.cold_page_table_share;
    mean.cold_branch_share += weight * state.cold_branch_share;
  }
  return mean;
}

std::vector<FitResult::Aspect> aspects_of(const Fit& fit) {
  const Conditions mean = mean_state(fit);
  std::vector<FitResult::Aspect> aspects = {
      {"data_beyond_l1", "data lines beyond L1", mean.data.beyond[0]},
      {"data_beyond_l2", "data lines beyond L2", mean.data.beyond[1]},
      {"data_in_dram", "data lines in DRAM", mean.data.beyond[2]},
      {"code_beyond_l1", "code lines beyond L1", mean.code.beyond[0]},
      {"code_beyond_l2", "code lines beyond L2", mean.code.beyond[1]},
      {"cold_tlb", "calls with a cold TLB", mean.cold_tlb_share},
      {"cold_page_tables", "cold page tables", mean.cold_page_table_share},
      {"cold_branches", "calls with cold branches", mean.cold_branch_share}};
  for (FitResult::Aspect& aspect : aspects) aspect.least = aspect.most = aspect.chosen;
  return aspects;
}

struct Candidate {
  Fit fit;
  double error = 0;
  size_t family = 0;
};

// Pairs of a quantile and its latency.
using Targets = std::vector<std::pair<double, double>>;

Targets targets_of(const Distribution& target) {
  Targets targets;
  for (const double fraction : kFittedQuantiles) {
    if (const auto ns = target.quantile(fraction); ns && *ns > 0)
      targets.emplace_back(fraction, *ns);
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

  void add_candidates(const Targets& targets, std::vector<Candidate>& candidates) const {
    constexpr int kPlacesPerStep = 8;
    for (const double spread : kSpreads) {
      for (int place = -kPlacesPerStep; place <= kPlacesPerStep * std::ssize(states_); ++place) {
        std::vector<double> weights;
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

// By coldness. The steps are smallest where the target's latencies are.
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
  add(1);
  // Where a family changes little, its ends say all that there is to say.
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

// Calls leave each other's state behind, so a mix does not time quite like its parts. This times
// the mix itself, and aims off by what it finds. It only ever chooses among states.
Fit refine(Fit fit, const MeasuredFamily& family, const Targets& targets,
           const std::function<Distribution(const Fit&)>& measure) {
  constexpr int kRounds = 5;
  constexpr double kNearEnough = 0.03;
  Targets aims = targets;
  Candidate best{fit, HUGE_VAL};
  for (int round = 0; round < kRounds && best.error > kNearEnough; ++round) {
    const Distribution latency = measure(fit);
    const auto latency_at = [&](double fraction) {
      return std::max(latency.unchecked_quantile(fraction), 1.0);
    };
    if (const double error = error_against(targets, latency_at); error < best.error)
      best = {fit, error};
    for (size_t index = 0; index < targets.size(); ++index)
      aims[index].second *= targets[index].second / latency_at(targets[index].first);
    std::vector<Candidate> candidates;
    family.add_candidates(aims, candidates);
    fit = std::ranges::min(candidates, {}, &Candidate::error).fit;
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
bool constrain(std::vector<Candidate>& candidates, const EventCounts& counts,
               const Trials& trials) {
  constexpr double kCountSlack = 0.2;
  std::map<size_t, const Candidate*> best;
  for (const Candidate& candidate : candidates) {
    const Candidate*& so_far = best[candidate.family];
    if (so_far == nullptr || candidate.error < so_far->error) so_far = &candidate;
  }
  std::map<size_t, double> distances;
  double nearest = HUGE_VAL;
  for (const auto& [family, candidate] : best)
    nearest = std::min(nearest,
                       distances[family] = distance_between(counts, trials.count(candidate->fit)));
  std::erase_if(candidates, [&](const Candidate& each) {
    return distances[each.family] > nearest + kCountSlack;
  });
  return nearest != HUGE_VAL;
}

// Within the simplest family and the narrowest spread that will do, the best place.
const Candidate& choose(const std::vector<Candidate>& candidates) {
  const double least = std::ranges::min_element(candidates, {}, &Candidate::error)->error;
  auto chosen = std::ranges::find_if(
      candidates, [&](const Candidate& each) { return each.error <= least + kChoiceSlack; });
  while (std::next(chosen) != candidates.end() && std::next(chosen)->error < chosen->error)
    ++chosen;
  return *chosen;
}

}  // namespace

const Conditions& Fit::draw(std::mt19937_64& random) const {
  return states.at(std::discrete_distribution<size_t>(weights.begin(), weights.end())(random));
}

std::string Fit::text() const { return "on average, " + mean_state(*this).text(); }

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

Fit fit_conditions(const Distribution& target, const EventCounts& counts, const Trials& trials) {
  const Targets targets = targets_of(target);
  const Distribution hot = trials.measure({{state_of(Family::kData, 0)}, {1}});
  std::vector<MeasuredFamily> families;
  std::vector<Candidate> candidates;
  for (const Family family : kFamilies) {
    trials.done(static_cast<double>(family) / (kFamilies.size() + 1));
    MeasuredFamily& measured = families.emplace_back(families.size());
    for (const auto& [coldness, latency] : measure_family(family, hot, targets, trials))
      measured.add(state_of(family, coldness), latency);
    measured.add_candidates(targets, candidates);
  }

  const double least = std::ranges::min(candidates, {}, &Candidate::error).error;
  std::erase_if(candidates,
                [&](const Candidate& each) { return each.error > least + kRangeSlack; });
  const bool is_constrained =
      !counts.empty() && trials.count && constrain(candidates, counts, trials);
  const Candidate& chosen = choose(candidates);
  Fit fit = refine(chosen.fit, families.at(chosen.family), targets, trials.rehearse);
  for (const auto& [event, count] : is_constrained ? counts : EventCounts())
    fit.constrained_by.push_back(event);
  fit.aspects = aspects_of(fit);
  for (const Candidate& candidate : candidates) {
    const std::vector<FitResult::Aspect> others = aspects_of(candidate.fit);
    for (size_t index = 0; index < others.size(); ++index) {
      fit.aspects[index].least = std::min(fit.aspects[index].least, others[index].chosen);
      fit.aspects[index].most = std::max(fit.aspects[index].most, others[index].chosen);
    }
  }
  return fit;
}

double error_of_fit(const Distribution& target, const Distribution& latency) {
  return error_against(targets_of(target),
                       [&](double fraction) { return latency.unchecked_quantile(fraction); });
}

FitResult judge_fit(const Fit& fit, const Distribution& target, const Distribution& held_out) {
  FitResult result{.aspects = fit.aspects, .constrained_by = fit.constrained_by};
  int good_quantiles = 0;
  for (const auto& [name, fraction] : parse_quantiles("p25,p50,p75,p90,p99")) {
    const auto wanted = target.quantile(fraction);
    const auto got = held_out.quantile(fraction);
    if (!wanted || !got || *wanted <= 0) continue;
    const FitResult::Error& error =
        result.held_out.emplace_back(FitResult::Error{name, *wanted, *got});
    if (fraction == 0.5 || fraction == 0.9)
      good_quantiles += std::abs(error.relative()) <= kGoodError ? 1 : 0;
    if (fraction < 0.9) continue;
    const double in_target = 1 - target.share_up_to(*wanted);
    result.tail_quantile = name;
    if (in_target > 0)
      result.tail_unexplained = std::max(0.0, 1 - (1 - held_out.share_up_to(*wanted)) / in_target);
  }
  result.is_good = good_quantiles == 2;
  return result;
}

}  // namespace microflow
