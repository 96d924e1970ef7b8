// Whether latency moved from A to B, quantile by quantile.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stats/distribution.h"

namespace microflow {

class Latencies;

// Of B against A.
enum class Change : uint8_t { kSlower, kFaster, kMixed, kSame, kInconclusive };

const char* name_of(Change change);

// An end that the data does not bound is 0 or infinity.
struct Bounds {
  double low = 0;
  double high = 0;
};

struct QuantileComparison {
  Quantile quantile;
  std::optional<double> a_ns;  // nothing where the data cannot support it
  std::optional<double> b_ns;
  std::optional<double> ratio;     // B over A
  std::optional<Bounds> interval;  // 95%, of the ratio
  // Wider, so that those of all the quantiles and pairs hold together 95% of the time.
  std::optional<Bounds> joint_interval;
  double tolerance = 0;  // `same` takes an interval within this share of A
  Change change = Change::kInconclusive;
  bool is_out_of_reach = false;  // the data is too little, or of the wrong kind, to try it
  std::string needed;            // what would settle an inconclusive one
  std::string obstacle;          // why something is missing, in words
};

struct TestResult {
  double statistic = 0;
  std::optional<double> p_value;  // allows for dependence between calls
};

// Of the whole distributions. They describe a change; the verdict rests on the quantiles.
struct ShapeTests {
  TestResult kolmogorov_smirnov;
  std::optional<TestResult> anderson_darling;  // which weights the tails
  // Only where each value is a run of its own. Its p-value takes the runs to be independent.
  std::optional<TestResult> mann_whitney;
  double wasserstein_ns = 0;
};

struct Comparison {
  std::string name;
  std::vector<QuantileComparison> quantiles;
  std::optional<ShapeTests> tests;
  Change verdict = Change::kInconclusive;
  std::string summary;  // the verdict's grounds, as a sentence
  std::string needed;   // what would settle an inconclusive one
  // With one process on a side, the verdict is about those runs, and not about their builds.
  bool spans_processes = false;
};

struct LatencyPair {
  std::string name;
  const Latencies* a = nullptr;
  const Latencies* b = nullptr;
  // Both sides timed the same calls, so the luck of drawing those calls cancels.
  bool has_same_inputs = false;
  // Run N of A and run N of B shared a process, so that process's luck cancels.
  bool has_paired_runs = false;
  // A ratio that the machine is known to be able to explain, in whole or in part.
  double machine_ratio = 1;
  // The share within which it drifts from one side to the other, unseen, 95% of the time.
  double drift = 0;
};

struct ComparisonOptions {
  std::vector<Quantile> quantiles = default_quantiles();
  double min_effect = 0.02;  // a smaller change is never `slower` or `faster`
  double min_delta_ns = 0;   // nor is one of less than this
  double tolerance = 0.10;   // for `same` at the median; it doubles with each nine
  bool tests_shapes = true;
};

// Pairs that are compared together share one 5% chance of a false alarm.
std::vector<Comparison> compare(const std::vector<LatencyPair>& pairs,
                                const ComparisonOptions& options);

// "+3.1%" or "12.5x", and "+1.0% to +5.2%".
std::string format_ratio(double ratio);
std::string format_interval(const Bounds& ratios);

// A quantile with its own 95% interval, for drawing.
struct CurvePoint {
  double fraction = 0;
  double ns = 0;
  std::optional<Bounds> band;
};

// 95%, in nanoseconds. Nothing where the quantile or its error is unknown.
std::optional<Bounds> quantile_bounds(const Latencies& latencies, double fraction);

// In rising order, dense in both tails, and only as far as the data can support.
std::vector<CurvePoint> quantile_curve(const Latencies& latencies);

}  // namespace microflow
