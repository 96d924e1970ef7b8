// Tests whether one quantity depends on another, not necessarily monotonically. Observations are
// grouped by the cause, and the Kruskal-Wallis test compares the effect across the groups.
#pragma once

#include <optional>
#include <vector>

namespace microflow {

struct Observation {
  double cause = 0;
  double effect = 0;
};

struct Dependence {
  struct Group {
    double least_cause = 0;
    double most_cause = 0;
    double median_effect = 0;
  };

  double share = 0;  // the share of the rank variance that the groups explain, corrected for chance
  Group lowest;      // the group with the lowest median effect
  Group highest;
};

// Returns nullopt unless the dependence is strong, and significant at 0.001 after correcting for
// the number of `candidates` that the caller tries.
std::optional<Dependence> find_dependence(const std::vector<Observation>& observations,
                                          size_t candidates);

// How much of the effect the cause explains once `rival`, which has a value for each observation,
// has explained what it can. It is a share of the variance in rank that is left.
double share_beyond(const std::vector<Observation>& observations, const std::vector<double>& rival);

}  // namespace microflow
