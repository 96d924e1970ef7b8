// Finds out what each recipe does on this CPU, by timing a chain of dependent loads after it.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "replay/conditioner.h"
#include "replay/own_core.h"

namespace microflow {

struct Calibration {
  Recipes recipes;
  std::array<double, kLevelNames.size()> load_ns{};  // for one load, by level
  // The neighbour that a level cannot be told from.
  std::array<std::optional<Level>, kLevelNames.size()> same_as;
  double cold_tlb_ns = 0;  // added to one load
  double timer_cost_ns = 0;
  double noise_ns = 0;  // half the spread of the timer's own cost
  double ns_per_cycle = 0;
  bool detects_interrupts = false;

  // What is wrong with each level that `conditions` uses.
  std::vector<std::string> doubts_about(const Conditions& conditions) const;
};

// On the calling thread's CPU.
Calibration calibrate(OwnCore& own_core);
// With the median of several for each latency, since memory is slower at some moments than others.
Calibration calibrate_closely(OwnCore& own_core);

}  // namespace microflow
