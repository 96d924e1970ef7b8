// One pass over a sample's calls in a scenario. Each call's state is drawn once, so that every
// native run and the model all carry out the very same shots.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "mfir/machine_state.h"
#include "mfir/pass_runs.h"
#include "mfir/sample.h"
#include "replay/timer.h"

namespace microflow {

// A change to the state in which the explained calls start.
struct Intervention {
  enum class Kind : uint8_t {
    kNone,
    kLoadData,
    kWarmTlb,
    kKeepCode,
    kTrainBranches,  // by repeating the call before the scenario's own actions
    kTouchFirst,     // does to caches and page tables what that does, but trains nothing
  };

  Kind kind = Kind::kNone;
  std::set<uint64_t> instructions;  // whose data or pages it is for; empty for all
};

// One for each call of the pass.
using PassShots = std::vector<Shot>;

class ScenarioPass {
 public:
  // Gives a call's state; or nothing, to leave the machine as the calls before it have.
  using StateSource = std::function<std::optional<Conditions>(std::mt19937_64&)>;

  ScenarioPass(CallSample& sample, const StateSource& state_of, Recipes recipes,
               const CoreParameters& core);

  // Without conditions, where little stays in the caches from one pass to the next: then nothing
  // does, in the model or natively.
  bool starts_cold() const { return starts_cold_; }

  PassShots shots(const Intervention& intervention = {}) const;
  // For each studied call.
  std::vector<Outcomes> model(const PassShots& shots) const;
  // Each run is a fresh process that makes every variant once. While the core is shared it makes
  // more, and keeps those in which each call had the most of it.
  PassTimings time(const std::vector<PassShots>& variants, int runs, const TickRate& tick_rate,
                   OwnCore& own_core, Progress& progress) const;

 private:
  struct Turn {
    const SampledCall* call = nullptr;
    std::optional<Conditions> conditions;
    uint64_t seed = 0;
  };

  PassRun run_once(const std::vector<PassShots>& variants, uint64_t seed, const TickRate& tick_rate,
                   OwnCore& own_core) const;
  Shot shot_for(const Turn& turn, const Intervention& intervention) const;
  PassShots plain_shots() const;
  bool do_lines_outlast_a_pass() const;

  Workload workload_;
  Recipes recipes_;
  std::vector<Turn> turns_;
  bool starts_cold_ = false;
  MachineState settled_;  // after the plain passes that every run starts with
};

}  // namespace microflow
