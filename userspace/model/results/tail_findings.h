// What sets a function's slow calls apart from its typical ones.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/stack_times.h"

namespace microflow {

struct TailFinding {
  Cause cause = Cause::kOnCpu;
  std::string system_call;
  std::string function;  // the program's innermost one that holds all of this time
  std::string source;
  // Of the time that slow calls take beyond typical ones, with its 95% interval.
  double share = 0;
  double least_share = 0;
  double most_share = 0;
  std::string detail;                // who it waited for, or where below `function` the time goes
  std::vector<std::string> callers;  // innermost first, up to the recorded function
  // A function on that stack that typical calls hardly enter, if there is one.
  std::optional<StackFrame> culprit;
  double per_second = 0;  // how many slow calls it is in
  double mean_ns = 0;     // what it adds to each
  bool is_mostly_stalls = false;
};

// One slow call that the probes timed, or one stall.
struct SlowEvent {
  std::optional<RowId> call;  // nothing for a stall
  int64_t start_ns = 0;       // since the run began
  int64_t latency_ns = 0;     // a stall's call took at least this long
  int thread = 0;
  Cause cause = Cause::kOnCpu;  // of most of its time
  std::string detail;
  bool is_recorders_fault = false;
  // The program's named functions in which that time went, innermost first. Empty if unknown.
  std::vector<std::string> stack;
  std::string source;  // in the innermost
};

// Estimated totals over the whole recording, with the time when the probes were out.
struct StackWeight {
  std::vector<std::string> frames;  // outermost first; the last names any cause but on-cpu
  Cause cause = Cause::kOnCpu;
  double slow_ns = 0;
  double typical_ns = 0;
};

struct TailFindings {
  std::optional<double> threshold_ns;  // nothing if too few calls were timed to know it
  double typical_ns = 0;               // the mean of the calls under it
  double excess_share = 0;  // the slow calls' time beyond that, as a share of the recording's
  uint64_t slow_calls = 0;  // those that were timed and examined
  uint64_t stalls = 0;
  uint64_t recorders_calls = 0;       // left out, since the recorder made them slow
  std::vector<TailFinding> findings;  // only those that stand out from the noise, largest first
  std::vector<StackWeight> stacks;    // empty if none were sampled
};

}  // namespace microflow
