// What `report` finds in many recordings together. Strings may hold untrusted text.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/results/tail_findings.h"
#include "stats/pooled_latency.h"

namespace microflow {

// One function, over any number of runs.
struct FleetTotals {
  uint64_t runs = 0;
  uint64_t thinned_runs = 0;  // of those; only their slow calls are left
  std::set<std::string> hosts;
  std::set<std::string> builds;
  std::set<std::string> cpus;
  std::set<std::string> probings;  // see probing_of()
  int64_t first_unix_ns = INT64_MAX;
  int64_t last_unix_ns = INT64_MIN;
  double duration_ns = 0;
  double probed_ns = 0;
  double admitted_ns = 0;
  double overhead_ns = 0;
  // These two leave out the thinned runs.
  CallCounts counts;
  PooledLatency latency;

  void add(const FleetTotals& more);
  double share_of_time(double ns) const { return duration_ns > 0 ? ns / duration_ns : 0; }
};

// What was read.
struct FleetBasis {
  std::string by;  // the label that the groups are made by, if any
  uint64_t files = 0;
  std::vector<std::string> unreadable_files;
};

struct FleetFunction {
  std::string name;
  FleetTotals all;
  // By the label's values. Builds are in order of time, and other values have the slowest first.
  std::vector<std::pair<std::string, FleetTotals>> groups;
};

struct FleetReport {
  FleetBasis basis;
  std::vector<FleetFunction> functions;
};

struct FleetEvent {
  SlowEvent event;
  int64_t unix_ns = 0;
  std::string host;
  std::string group;
  std::string file;
};

// The slow calls and stalls that have one main cause.
struct CauseTotals {
  uint64_t calls = 0;
  uint64_t stalls = 0;
  int64_t total_ns = 0;
  int64_t slowest_ns = 0;
};

struct FleetFunctionTails {
  static constexpr size_t kMostEvents = 1000;

  std::string name;
  FleetTotals all;  // of the runs that had --tail, without their latencies
  std::set<std::string> triggers;
  uint64_t triggered = 0;
  uint64_t runs_without_threshold = 0;  // too few calls were timed to find the quantile
  uint64_t recorders_calls = 0;         // left out, since the recorder made them slow
  // Largest first. Their intervals come from how the runs differ.
  std::vector<TailFinding> findings;
  std::map<std::pair<std::string, Cause>, CauseTotals> causes;  // by group too
  std::vector<FleetEvent> slowest;                              // the slowest first
};

struct FleetTails {
  FleetBasis basis;
  std::vector<FleetFunctionTails> functions;
};

}  // namespace microflow
