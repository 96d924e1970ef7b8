// Turns conditions into the actions that the runner carries out before a call.
#pragma once

#include <random>
#include <vector>

#include "measure/conditions.h"
#include "sandbox/footprint.h"

namespace microflow {

// A way to leave a line in L2 or L3, and no nearer. Which ones work differs between CPUs.
enum class Recipe : uint8_t {
  kPrefetch,    // flush it, then prefetch with that level's hint
  kDemote,      // load it, then cldemote
  kSweepSets,   // load it, then load many lines with the same offset in their pages
  kSweepCache,  // load it, then load more than the nearer cache holds
};

const char* name_of(Recipe recipe);

struct Recipes {
  Recipe l2 = Recipe::kSweepSets;
  Recipe l3 = Recipe::kSweepCache;
};

using Actions = std::vector<uint64_t>;

struct Preparation {
  Actions actions;
  // Lines to flush as long before the call as possible. A flush walks the page tables, which brings
  // them into the caches.
  std::vector<Address> flushed_early;
  bool scrubs_branches = false;
  // Whether the last-level cache is to be swept after those flushes, which evicts the page tables.
  bool wants_sweep = true;

  // An ordinary scrub empties only the branch target buffer. This makes it clear the branch
  // histories too.
  void deepen_scrub();
};

Preparation plan_actions(const Footprint& footprint, const Conditions& conditions, Recipes recipes,
                         std::mt19937_64& random);
Actions flushes_of(const std::vector<Address>& lines);

// Evicts the last-level cache by reading a large buffer. That is the only way to get page tables
// out of it.
void sweep_last_cache();

// Sets up the memory and code that actions use.
void install_tools(RunnerProcess& runner);

// cycle_chain() is a function among those tools, and takes this many cycles.
inline constexpr uint64_t kCycleChainLength = 8192;
Address cycle_chain();

}  // namespace microflow
