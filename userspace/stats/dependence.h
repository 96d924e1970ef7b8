// Whether one quantity goes with another, in any shape: the Kruskal-Wallis test on groups of it.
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

  double share = 0;  // of the variance of the effect's ranks, less what chance would give
  Group lowest;      // in effect
  Group highest;
};

// Nothing unless it is strong, and chance would show one in `candidates` tries less than once in
// a thousand times.
std::optional<Dependence> find_dependence(std::vector<Observation> observations, size_t candidates);

}  // namespace microflow
