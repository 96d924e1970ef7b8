// Runs a sample's calls, one after another, in a scenario: natively or in the model. Each call's
// starting state is drawn at random only once, so that every native run and the model carry out
// exactly the same requests.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "explain/analysis/pass_runs.h"
#include "explain/analysis/sample.h"
#include "explain/core/machine_state.h"
#include "measure/timer.h"

namespace microflow {

// A change to the state in which the explained calls start.
struct Intervention {
  enum class Kind : uint8_t {
    kNone,
    kLoadData,
    kWarmTlb,
    kKeepCode,
    kTrainBranches,  // repeats the call before the scenario's own actions
    kTouchFirst,     // warms caches and page tables as kTrainBranches does, but not the predictors
  };

  Kind kind = Kind::kNone;
  // The sites whose data or pages are warmed, or else each call's lines. If both are empty, all
  // are.
  std::set<uint64_t> sites;
  std::map<const DecodedCall*, std::set<Address>> lines;

  bool is_for_whole_call() const { return sites.empty() && lines.empty(); }
};

// One request for each call of the pass.
using PassRequests = std::vector<TimingRequest>;

class ScenarioPass {
 public:
  // Draws a call's starting state. Returns nullopt to leave the machine as the previous calls did.
  using StateSource = std::function<std::optional<Conditions>(std::mt19937_64&)>;

  ScenarioPass(CallSample& sample, const StateSource& state_of, Recipes recipes,
               const CoreParameters& core);

  // True if the scenario sets no cache state, and little of the data survives in the caches from
  // one pass to the next. Every pass then starts with cold caches, both in the model and natively.
  bool starts_cold() const { return starts_cold_; }

  PassRequests requests(const Intervention& intervention = {}) const;
  // Returns the cache, TLB and predictor outcomes of each studied call.
  std::vector<Outcomes> model(const PassRequests& requests) const;
  // Times the variants natively. Each run is a fresh process that executes every variant once. If
  // the core is shared, extra runs are made, and each call keeps its least disturbed ones.
  PassTimings time(const std::vector<PassRequests>& variants, int runs, const TickRate& tick_rate,
                   OwnCore& own_core, Progress& progress) const;

 private:
  struct ScheduledCall {
    const SampledCall* call = nullptr;
    std::optional<Conditions> conditions;
    uint64_t seed = 0;
  };

  PassRun run_once(const std::vector<PassRequests>& variants, uint64_t seed,
                   const TickRate& tick_rate, OwnCore& own_core) const;
  TimingRequest request_for(const ScheduledCall& scheduled, const Intervention& intervention) const;
  PassRequests plain_requests() const;
  bool do_lines_outlast_a_pass() const;

  Workload workload_;
  Recipes recipes_;
  std::vector<ScheduledCall> schedule_;
  bool is_conditioned_ = false;  // the scenario sets the state before each call
  bool starts_cold_ = false;
  MachineState settled_;  // the model's state after the warm-up passes that start every run
};

}  // namespace microflow
