// Chooses among the native runs of a pass by how much of the core they had, never by their times.
#pragma once

#include <vector>

#include "replay/own_core.h"

namespace microflow {

// One fresh process. Calls are the studied ones.
struct PassRun {
  std::vector<std::vector<double>> cycles;  // estimated: by variant of the pass, then by call
  std::vector<double> widths;               // by call: the least in any variant
  double ns_per_cycle = 0;
  double resolution_ns = 0;
};

struct PassTimings {
  std::vector<std::vector<std::vector<double>>> cycles;  // by variant, by call, and then by run
  double ns_per_cycle = 0;
  double resolution_ns = 0;
  int runs = 0;
  bool was_core_shared = false;  // even in the runs that were kept
};

// In how many of the runs most calls had the core to themselves.
int unshared_runs(const std::vector<PassRun>& runs, const OwnCore& own_core);

// All variants of a call come from the same runs, or sharing would pass for a variant's effect.
PassTimings keep_least_shared(const std::vector<PassRun>& runs, int wanted,
                              const OwnCore& own_core);

}  // namespace microflow
