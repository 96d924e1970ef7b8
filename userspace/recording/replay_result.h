// What a replay has found.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/counter.h"
#include "recording/summary.h"
#include "stats/gate.h"

namespace microflow {

// Shares of the slots in which the CPU could have issued an operation.
struct TopDown {
  double retiring = 0;
  double bad_speculation = 0;
  double front_end = 0;
  double back_end = 0;
};

struct CounterResult {
  EventCounts counts;  // without those that are unavailable
  std::optional<TopDown> top_down;
};

struct ScenarioResult {
  std::string name;
  std::string state;               // in words
  Distribution latency;            // of all runs together
  std::vector<Distribution> runs;  // each from a fresh process
  uint64_t calls = 0;
  uint64_t disturbed = 0;  // timings, which are kept
  uint64_t left_out = 0;   // calls that can be timed, but not in this scenario
  std::string reason;      // for those, or why it has no timings at all
  bool is_part = false;    // of the scenario before it
  CounterResult counters;
  // With --binary: the build that it is compared with, on the same calls in the same runs.
  Distribution baseline;
  std::vector<Distribution> baseline_runs;
  std::optional<Comparison> comparison;

  // The 95% interval across runs.
  std::optional<std::pair<double, double>> interval(double fraction) const;
};

struct FitResult {
  struct Error {
    std::string quantile;
    double target_ns = 0;
    double replayed_ns = 0;

    double relative() const { return replayed_ns / target_ns - 1; }
  };

  // One aspect of the machine's state, as a share.
  struct Aspect {
    std::string key;
    std::string label;
    double chosen = 0;
    double least = 0;  // among the states that fit about as well
    double most = 0;
  };

  std::vector<Error> held_out;
  std::vector<Aspect> aspects;
  bool is_good = false;
  // Of the target's calls above that quantile, the share that replay has none as slow for.
  std::string tail_quantile;
  std::optional<double> tail_unexplained;
  // Production's counts that chose among the states whose latencies fit.
  std::vector<std::string> constrained_by;
};

// Whether a slow call is slow by itself.
struct TailVerdict {
  std::string kind;  // input, both, cold-state, environment or none
  std::string text;
};

// How another build did on one function's calls.
struct BuildResult {
  struct WrongCall {
    RowId call = 0;
    std::string detail;
  };

  struct SlowerCall {
    RowId call = 0;
    double baseline_ns = 0;
    double new_ns = 0;
  };

  std::string incompatibility;  // why it could not be tried at all
  StatusTally calls;            // of those that the recorded build replays
  uint64_t compared = 0;        // verified in both builds
  uint64_t tail_compared = 0;   // of those, above production's p99
  uint64_t with_new_system_calls = 0;
  std::vector<WrongCall> wrong;
  std::string slower_in;           // the scenario
  std::vector<SlowerCall> slower;  // in every run but at most one; the worst first
};

struct FunctionReplay {
  FunctionSummary production;
  std::optional<Distribution> application;  // from --fit-to
  StatusTally replayed;
  // Calls above production's p99, and those of them that could not be timed.
  uint64_t tail_calls = 0;
  uint64_t tail_calls_excluded = 0;
  uint64_t calls_with_emulated_syscalls = 0;
  std::vector<ScenarioResult> scenarios;
  std::optional<FitResult> fit;
  std::optional<TailVerdict> tail_verdict;  // for --call
  std::optional<BuildResult> build;         // for --binary
  std::vector<std::string> notes;
};

struct ReplayResult {
  Host host;
  int cpu = 0;
  int runs = 0;
  std::optional<double> timer_cost_ns;
  std::optional<double> ns_per_cycle;            // an estimate
  std::optional<double> shared_core_share;       // of the timings, with the core's other thread
  std::vector<std::string> events;               // that were to be counted
  std::map<std::string, std::string> uncounted;  // why, for those and for top-down

  std::vector<FunctionReplay> functions;
  std::vector<Execution> executions;

  std::string binary;    // empty without --binary
  std::string baseline;  // empty for the recorded build
  std::optional<GateResult> gate;
  int exit_status = 0;
};

}  // namespace microflow
