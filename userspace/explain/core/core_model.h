// The out-of-order core. Documentation/model.md says what it has and lacks.
#pragma once

#include <set>

#include "mfir/timeline.h"

namespace microflow {

// Causes to take away. Instructions are named by their addresses, and every execution is changed.
struct Counterfactual {
  std::set<uint64_t> cache_hits;  // their data is in L1
  std::set<uint64_t> tlb_hits;
  std::set<uint64_t> predicted;
  std::set<uint64_t> without_latency;  // their results, and loads that hit, take no time
  std::set<uint64_t> without_inputs;   // they wait for no register and no store
  std::set<uint64_t> without_ports;    // they hold none, and wait for none
  PortMask unlimited_ports = 0;
  bool has_unlimited_window = false;  // with the scheduler and the load and store queues
  bool has_unlimited_miss_buffers = false;
  bool has_unlimited_width = false;  // of fetch, dispatch and commit
  bool has_warm_code = false;        // no misses of code, and no late branches
};

// Both fail if the call takes more cycles than a Cycle holds.
Timeline simulate(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
                  const Counterfactual& counterfactual = {});
// The same run, without the memory that a timeline takes.
Cycle count_cycles(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
                   const Counterfactual& counterfactual = {});

}  // namespace microflow
