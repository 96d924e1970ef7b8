// The result of `replay`.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/summary.h"
#include "os/counter.h"
#include "stats/gate.h"
#include "stats/profile_distance.h"

namespace microflow {

// Top-down analysis: how the CPU's issue slots were used, as fractions of all slots.
struct TopDown {
  double retiring = 0;
  double bad_speculation = 0;
  double front_end = 0;
  double back_end = 0;
};

struct CounterResult {
  EventCounts counts;  // unavailable events are left out
  std::optional<TopDown> top_down;
};

struct ScenarioResult {
  std::string name;
  std::string state;               // in words
  Distribution latency;            // of all runs together
  std::vector<Distribution> runs;  // each from a fresh process
  uint64_t calls = 0;
  uint64_t disturbed = 0;  // timings that were disturbed; they still count in `latency`
  uint64_t left_out = 0;   // calls that can be timed, but not in this scenario
  std::string reason;      // why calls were left out, or why there are no timings
  bool is_part = false;    // whether this row is a subset of the preceding scenario
  CounterResult counters;
  // With --binary, the timings of the baseline build, on the same calls in the same runs.
  Distribution baseline;
  std::vector<Distribution> baseline_runs;
  std::optional<Comparison> comparison;

  // Returns the 95% interval, across runs, of the quantile at `fraction`.
  std::optional<std::pair<double, double>> interval(double fraction) const;
};

// How well the places where a replay's time falls agree with production's.
struct ProfileMatch : ProfileDistance {
  uint64_t production_samples = 0;
  bool is_unprobed = false;     // whether production's were all taken while the probes were out
  double unreplayed_share = 0;  // of production's, in code that no replayed call runs

  bool is_good() const { return excess() <= 0.1 + 2 * spread; }
};

struct FitResult {
  struct Error {
    std::string quantile;
    double target_ns = 0;
    double replayed_ns = 0;

    double relative() const { return replayed_ns / target_ns - 1; }
  };

  // One fitted parameter of the machine's state, as a fraction.
  struct Aspect {
    std::string key;
    std::string label;
    double chosen = 0;
    double least = 0;  // `least` to `most` is the range that fits about as well
    double most = 0;
  };

  // A state that the fit has tried.
  struct Candidate {
    std::string name;
    double latency_error = 0;  // relative
    std::optional<ProfileMatch> profile;
    bool is_allowed = false;  // by the evidence
  };

  std::string state;  // the name of the candidate that was chosen
  std::vector<Candidate> candidates;
  std::optional<ProfileMatch> profile;  // nothing if there are too few samples
  std::vector<Error> held_out;
  std::vector<Aspect> aspects;
  bool has_good_latencies = false;
  std::optional<bool> has_good_p99;  // nothing if there are too few calls to tell
  bool is_good = false;              // in its latencies and, if there is one, in its profile
  double replayed_share = 1;         // the fraction of production's calls that were replayed
  // Whether the fit targets the production latencies of the replayed calls only, instead of those
  // of all calls.
  bool is_to_replayed_calls = false;
  // `tail_unexplained` is the fraction of the target's calls above `tail_quantile` for which the
  // replay has no equally slow calls.
  std::string tail_quantile;
  std::optional<double> tail_unexplained;
  // The counter events from production that were used to choose among the states whose latencies
  // fit.
  std::vector<std::string> constrained_by;
};

// Production's p99 as a sum of parts. Each is a difference between two p99s.
struct TailSplit {
  double p99_ns = 0;
  double input_ns = 0;  // the same calls in a hot loop
  double state_ns = 0;  // what `fitted` adds to that
  // What the disturbed calls, or the time in the kernel, add to production's p99, if that is known.
  std::optional<double> system_ns;
  bool includes_system_calls = false;
  std::map<Cause, double> causes;  // the share of the calls from p99 up that each disturbed

  // It is negative where `fitted` is too slow.
  double unexplained_ns() const { return p99_ns - input_ns - state_ns - system_ns.value_or(0); }
};

// Says whether a slow call is slow because of its input, or because of the state it ran in.
struct TailVerdict {
  std::string kind;  // input, both, cold-state, environment or none
  std::string text;
};

// The comparison of two builds' results and memory writes for one function.
struct ComparedEffects {
  // All the differences in one variable or member, with one call as an example.
  struct Difference {
    std::string name;    // of the variable or member, as --ignore-writes takes it
    std::string detail;  // what the new build does
    // If false, the difference is undecided: the builds may be equivalent, but a gate cannot pass.
    bool is_wrong = false;
    bool is_ignored = false;
    RowId call = 0;
    uint64_t calls = 1;
  };

  // Changed code in one function that no call ran.
  struct Unrun {
    std::string function;
    uint64_t instructions = 0;
    std::vector<std::string> lines;
  };

  uint64_t calls = 0;
  uint64_t integer_results = 0;
  uint64_t float_results = 0;
  uint64_t bytes = 0;  // bytes that either build wrote, summed over all calls
  std::vector<Difference> differences;
  std::vector<Unrun> unrun;

  void add(const Difference& difference);
};

// What another build would change in production.
struct BuildPrediction {
  std::vector<ScenarioResult> states;  // each that the evidence allows, the likeliest first
  std::string why_wide;                // why those run from a hot loop to the coldest, if they do
  std::string remedy;                  // what would narrow them down
  std::optional<Comparison> comparison;
  std::string disagreement;  // between the states, if there is any
  bool ran_out_of_time = false;
  // Production is far slower or faster than all of the states, so something else sets its latency.
  bool misses_production = false;
};

// What was converted, for a build whose data is laid out differently.
struct ConvertedLayouts {
  std::string first_difference;
  // The changed classes that the calls use, with their recorded and their new size.
  std::map<std::string, std::array<uint64_t, 2>> sizes;
  std::set<std::string> lone_members;  // that only one build has, and that are not compared
};

// The result of replaying one function's calls with another build.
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

  std::string incompatibility;  // why the build could not be run at all, if so
  StatusTally calls;            // covers the calls that the recorded build can replay
  uint64_t compared = 0;        // verified in both builds
  uint64_t tail_compared = 0;   // how many of those are above production's p99
  uint64_t with_new_system_calls = 0;
  ComparedEffects effects;
  std::optional<ConvertedLayouts> layouts;
  std::optional<BuildPrediction> prediction;  // if `fitted` was asked for
  std::vector<WrongCall> wrong;
  std::string slower_in;           // the scenario that `slower` refers to
  std::vector<SlowerCall> slower;  // slower in all runs, or all but one; the worst first
};

struct FunctionReplay {
  FunctionSummary production;
  std::optional<RowId> call;                // from --call
  std::optional<Distribution> application;  // from --fit-to
  StatusTally replayed;
  // The number of calls above production's p99, and how many of them could not be timed.
  uint64_t tail_calls = 0;
  uint64_t tail_calls_excluded = 0;
  uint64_t calls_with_emulated_syscalls = 0;
  std::optional<Coverage> coverage;  // of the calls that were timed
  std::vector<ScenarioResult> scenarios;
  std::optional<FitResult> fit;
  std::optional<TailSplit> tail_split;
  std::optional<TailVerdict> tail_verdict;  // for --call
  std::optional<BuildResult> build;         // for --binary
  std::vector<std::string> notes;
};

struct ReplayResult {
  Host host;
  int cpu = 0;
  int runs = 0;
  std::optional<double> timer_cost_ns;
  std::optional<double> ns_per_cycle;  // an estimate
  // The fraction of the timings during which the core's sibling hardware thread was busy.
  std::optional<double> shared_core_share;
  std::vector<std::string> events;  // the counter events that were requested
  // For each event that could not be counted, and for top-down analysis, the reason.
  std::map<std::string, std::string> uncounted;

  std::vector<FunctionReplay> functions;
  std::vector<Execution> executions;

  std::string binary;    // empty without --binary
  std::string baseline;  // empty for the recorded build
  std::optional<GateResult> gate;
  int exit_status = 0;

  ReplayClock clock() const;
};

}  // namespace microflow
