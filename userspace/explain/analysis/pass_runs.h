// Chooses which native runs to keep. The choice depends only on whether the core's other hardware
// thread was idle, and never on the measured times, which would bias them.
#pragma once

#include <vector>

#include "measure/own_core.h"

namespace microflow {

// The measurements of the studied calls in one fresh process.
struct PassRun {
  std::vector<std::vector<double>> cycles;  // estimated: by variant of the pass, then by call
  std::vector<double> widths;               // by call: the lowest core width gauged in any variant
  double ns_per_cycle = 0;
  double resolution_ns = 0;
};

struct PassTimings {
  std::vector<std::vector<std::vector<double>>> cycles;  // by variant, by call, and then by run
  double ns_per_cycle = 0;
  double resolution_ns = 0;
  int runs = 0;
  bool was_core_shared = false;  // true if even the runs that were kept shared the core
};

// The number of runs on an unshared core that at least four fifths of the calls have.
int unshared_runs(const std::vector<PassRun>& runs, const OwnCore& own_core);

// Keeps, for each call, up to `wanted` runs in which it had most of the core. All variants of a
// call come from the same runs, since otherwise sharing could look like the effect of a variant.
PassTimings keep_least_shared(const std::vector<PassRun>& runs, int wanted,
                              const OwnCore& own_core);

}  // namespace microflow
