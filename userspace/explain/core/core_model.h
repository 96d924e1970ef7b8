// A trace-driven timing model of an out-of-order core. Documentation/internals/model.md lists what
// it models and what it leaves out.
#pragma once

#include <map>
#include <set>

#include "explain/core/timeline.h"

namespace microflow {

// The causes of delay to remove in a what-if run. The sets hold sites (see DecodedInstruction), and
// apply to every execution of those.
struct Counterfactual {
  std::set<uint64_t> cache_hits;  // their data is in L1
  std::set<uint64_t> tlb_hits;
  std::set<uint64_t> predicted;
  // These two leave a branch mispredicted, but take away a part of the cost.
  std::set<uint64_t> without_wrong_path;
  std::set<uint64_t> without_refill;   // the right path starts as soon as the branch resolves
  std::set<uint64_t> without_latency;  // their results, and loads that hit, take no time
  std::set<uint64_t> without_inputs;   // they wait for no register and no store
  std::set<uint64_t> without_ports;    // they hold no port, and wait for none
  std::map<const DecodedCall*, std::set<Address>> cached_lines;  // in L1, and in the TLB
  PortMask unlimited_ports = 0;
  // Also lifts the limits of the scheduler and the load and store queues.
  bool has_unlimited_window = false;
  bool has_unlimited_miss_buffers = false;
  bool has_unlimited_width = false;  // of fetch, dispatch and commit
  // No instruction cache or TLB misses, no decoding, and no Prediction::kLate.
  bool has_warm_code = false;

  // Removes those causes too.
  void add(const Counterfactual& other);
};

// This and count_cycles() fail if the call takes more cycles than a Cycle can hold.
Timeline simulate(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
                  const Counterfactual& counterfactual = {});
// Like simulate(), but returns only the total, which saves the memory of a timeline.
Cycle count_cycles(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
                   const Counterfactual& counterfactual = {});

}  // namespace microflow
