#include "stats/dependence.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "stats/distribution.h"

namespace microflow {
namespace {

constexpr size_t kMostGroups = 10;
constexpr size_t kSmallestGroup = 5;
constexpr double kLeastShare = 0.1;
constexpr double kFalseAlarmRate = 0.001;

struct Ranked : Observation {
  size_t index = 0;
  double rank = 0;  // centred, so that the mean rank is 0
};

// The result is in the order of the causes.
std::vector<Ranked> rank_effects(const std::vector<Observation>& observations) {
  std::vector<Ranked> ranked;
  ranked.reserve(observations.size());
  for (const Observation& each : observations) ranked.push_back({each, ranked.size()});
  std::ranges::sort(ranked, {}, &Observation::effect);
  for (size_t first = 0, end = 0; first < ranked.size(); first = end) {
    end = std::ranges::upper_bound(ranked, ranked[first].effect, {}, &Observation::effect) -
          ranked.begin();
    const double rank =
        (static_cast<double>(first + end) - static_cast<double>(observations.size())) / 2;
    for (size_t index = first; index < end; ++index) ranked[index].rank = rank;
  }
  std::ranges::sort(ranked, {}, &Ranked::cause);
  return ranked;
}

// Splits into groups of about equal size. Equal causes stay together, and a common value gets a
// group to itself.
std::vector<std::span<const Ranked>> group_by_cause(std::span<const Ranked> rest) {
  const size_t wanted = std::max(kSmallestGroup, rest.size() / kMostGroups);
  std::vector<std::span<const Ranked>> groups;
  while (!rest.empty()) {
    const double last = rest[std::min(wanted, rest.size()) - 1].cause;
    const size_t before = std::ranges::lower_bound(rest, last, {}, &Ranked::cause) - rest.begin();
    size_t size = std::ranges::upper_bound(rest, last, {}, &Ranked::cause) - rest.begin();
    if (size - before >= wanted && before >= kSmallestGroup) size = before;
    if (rest.size() - size < kSmallestGroup) size = rest.size();
    groups.push_back(rest.first(size));
    rest = rest.subspan(size);
  }
  return groups;
}

}  // namespace

std::optional<Dependence> find_dependence(const std::vector<Observation>& observations,
                                          size_t candidates) {
  const std::vector<Ranked> ranked = rank_effects(observations);
  double total = 0;
  double between = 0;
  std::vector<Dependence::Group> groups;
  for (const std::span<const Ranked> group : group_by_cause(ranked)) {
    double sum = 0;
    std::vector<double> effects;
    for (const Ranked& each : group) {
      sum += each.rank;
      total += each.rank * each.rank;
      effects.push_back(each.effect);
    }
    between += sum * sum / static_cast<double>(group.size());
    groups.push_back({group.front().cause, group.back().cause, median(effects)});
  }
  if (groups.size() < 2 || total == 0) return std::nullopt;

  const auto count = static_cast<double>(ranked.size());
  const auto freedom = static_cast<double>(groups.size() - 1);
  const double statistic = (count - 1) * between / total;
  // Laurent and Massart's bound on the tail of the chi-squared distribution.
  const double surprise = std::log(static_cast<double>(candidates) / kFalseAlarmRate);
  const double share = (statistic - freedom) / (count - 1 - freedom);
  if (statistic < freedom + 2 * std::sqrt(freedom * surprise) + 2 * surprise || share < kLeastShare)
    return std::nullopt;
  const auto [lowest, highest] = std::ranges::minmax(groups, {}, &Dependence::Group::median_effect);
  return Dependence{share, lowest, highest};
}

double share_beyond(const std::vector<Observation>& observations,
                    const std::vector<double>& rival) {
  // Both the cause and the effect become their rank's distance from the mean of the rival's group.
  std::vector<Observation> rest(observations.size());
  for (double Observation::*part : {&Observation::cause, &Observation::effect}) {
    std::vector<Observation> by_rival;
    by_rival.reserve(observations.size());
    for (const Observation& each : observations)
      by_rival.push_back({rival.at(by_rival.size()), each.*part});
    const std::vector<Ranked> ranked = rank_effects(by_rival);
    for (const std::span<const Ranked> group : group_by_cause(ranked)) {
      double sum = 0;
      for (const Ranked& each : group) sum += each.rank;
      for (const Ranked& each : group)
        rest[each.index].*part = each.rank - sum / static_cast<double>(group.size());
    }
  }
  const auto found = find_dependence(rest, 1);
  return found ? found->share : 0;
}

}  // namespace microflow
