// What `diff` has found. Every string may hold anyone's text.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "recording/tail.h"
#include "stats/comparison.h"
#include "stats/gate.h"

namespace microflow {

// Strings are empty where the file does not say.
struct DiffInput {
  std::string name;  // as given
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
};

// The mean time that each cause takes in the slowest calls, for the same share of calls a side.
struct TailShift {
  struct CauseTimes {
    Cause cause = Cause::kOnCpu;
    double a_ns = 0;
    double b_ns = 0;
    std::optional<Bounds> growth_ns;  // 95%, of B less A; may be negative
    std::string detail;               // the longest in all, on the side where the cause is larger
  };

  double share_of_calls = 0;
  uint64_t a_calls = 0;  // of that share, those with a snapshot
  uint64_t b_calls = 0;
  double a_unexplained_ns = 0;  // the time of the others, which may belong to any cause
  double b_unexplained_ns = 0;
  std::vector<CauseTimes> causes;  // the surest change first
  std::string summary;             // as a sentence
};

struct DiffEntry {
  Comparison comparison;
  std::string function;
  std::string scenario;  // empty unless both sides are the same scenario of a replay
  DiffSide a;
  DiffSide b;
  double drift = 0;  // the share that the intervals allow between two replays
  std::optional<TailShift> tail;
  std::vector<std::string> warnings;
};

struct DiffResult {
  DiffInput a;
  DiffInput b;
  ComparisonOptions options;
  std::vector<DiffEntry> entries;
  std::vector<std::string> warnings;  // about the inputs as wholes
  std::optional<GateResult> gate;
};

}  // namespace microflow
