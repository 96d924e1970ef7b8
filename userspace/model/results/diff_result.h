// The result of `diff`. Its strings may hold untrusted text, which must be escaped for output.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/tail.h"
#include "stats/comparison.h"
#include "stats/gate.h"

namespace microflow {

// Describes one of the two inputs. A string is empty if the file does not provide it.
struct DiffInput {
  std::string name;  // as given on the command line
  std::string kind;  // recording, replay, or the name of an imported format
  std::string date;
  std::string host;
  std::string cpu;
  std::string build;
  std::vector<std::string> notes;  // such as the unit that was assumed
};

struct DiffSide {
  std::string values;  // per-call, batch-means or buckets
  uint64_t count = 0;
  uint64_t runs = 0;
  std::string basis;  // "2,000 calls in each of 3 runs"
  std::vector<CurvePoint> curve;
  uint64_t hosts = 0;  // 0 unless the host is the unit of evidence
};

// Compares where the time of the slowest calls went. It takes the same fraction of calls from each
// side, and gives the mean time per call for each cause.
struct TailShift {
  struct CauseTimes {
    Cause cause = Cause::kOnCpu;
    double a_ns = 0;
    double b_ns = 0;
    std::optional<Bounds> growth_ns;  // the 95% interval of B minus A; may be negative
    // The detail that accounts for the most time, on the side where the cause is larger.
    std::string detail;
  };

  double share_of_calls = 0;
  uint64_t a_calls = 0;  // how many of the slowest calls have a snapshot
  uint64_t b_calls = 0;
  // Time in calls without a snapshot, which may belong to any cause.
  double a_unexplained_ns = 0;
  double b_unexplained_ns = 0;
  std::vector<CauseTimes> causes;  // the most certain change first
  std::string summary;             // as a sentence
};

struct DiffEntry {
  Comparison comparison;
  std::string function;
  std::string scenario;  // empty unless both sides are the same scenario of a replay
  DiffSide a;
  DiffSide b;
  double drift = 0;  // the relative drift between replays that the intervals allow for
  std::optional<TailShift> tail;
  std::vector<std::string> warnings;
  std::string value;  // with --by: the label's value on side B
  std::string scope;  // what the verdict rests on, or does not cover, as sentences
};

// For --by, where each value of the label has been compared with the rest.
struct DiffRanking {
  std::string label;
  uint64_t judged = 0;
  uint64_t unjudged = 0;  // values with too few calls, or with calls too short to measure
  std::map<std::string, Change> standing_out;
};

struct DiffResult {
  DiffInput a;
  DiffInput b;
  ComparisonOptions options;
  std::vector<DiffEntry> entries;
  std::vector<std::string> warnings;  // about the inputs, not about one function
  std::optional<GateResult> gate;
  // If set, `entries` has only those that stand out, or else the one that comes nearest.
  std::optional<DiffRanking> ranking;
};

}  // namespace microflow
