// Finds out what each recipe does on this CPU, by timing a chain of dependent loads after it.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "measure/conditioner.h"
#include "measure/own_core.h"

namespace microflow {

struct Calibration {
  Recipes recipes;
  std::array<double, kLevelNames.size()> load_ns{};  // for one load, by level
  // For each level, the neighbouring level that timing cannot tell it from, if any.
  std::array<std::optional<Level>, kLevelNames.size()> same_as;
  double cold_tlb_ns = 0;  // added to one load
  double timer_cost_ns = 0;
  double noise_ns = 0;  // half the spread of the timer's own cost
  double ns_per_cycle = 0;
  bool detects_interrupts = false;

  // A warning for each state in `conditions` that this machine cannot produce reliably.
  std::vector<std::string> doubts_about(const Conditions& conditions) const;
};

// On the calling thread's CPU.
Calibration calibrate(OwnCore& own_core);
// Calibrates several times and takes the median of each latency, since memory is slower at some
// moments than at others.
Calibration calibrate_closely(OwnCore& own_core);
// What a TLB miss adds to a load when the page tables are out of the caches too.
double measure_cold_walk_ns(OwnCore& own_core);

}  // namespace microflow
