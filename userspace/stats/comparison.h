// Decides, quantile by quantile, whether latency changed from A to B.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stats/distribution.h"

namespace microflow {

class Latencies;

// How B compares with A.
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
  std::optional<Bounds> interval;  // the 95% confidence interval of the ratio
  // A wider interval, such that those of all quantiles and pairs hold together with 95% confidence.
  std::optional<Bounds> joint_interval;
  double tolerance = 0;  // the verdict `same` needs an interval within this share of A
  Change change = Change::kInconclusive;
  bool is_out_of_reach = false;  // there is too little data, or the wrong kind, for this quantile
  std::string needed;            // what would settle an inconclusive result, in words
  std::string obstacle;          // why something is missing, in words
};

struct TestResult {
  double statistic = 0;
  std::optional<double> p_value;  // allows for dependence between calls
};

// Tests on the whole distributions. They only describe a change: the verdict uses the quantiles.
struct ShapeTests {
  TestResult kolmogorov_smirnov;
  std::optional<TestResult> anderson_darling;  // gives more weight to the tails
  // Set only if each value is a separate run. Its p-value assumes that the runs are independent.
  std::optional<TestResult> mann_whitney;
  double wasserstein_ns = 0;
};

struct Comparison {
  std::string name;
  std::vector<QuantileComparison> quantiles;
  std::optional<ShapeTests> tests;
  Change verdict = Change::kInconclusive;
  std::string summary;  // the verdict's grounds, as a sentence
  std::string needed;   // what would settle an inconclusive verdict, in words
  // False if a side has only one process. The verdict is then about those particular runs, and not
  // about their builds.
  bool spans_processes = false;
};

struct LatencyPair {
  std::string name;
  const Latencies* a = nullptr;
  const Latencies* b = nullptr;
  // Both sides timed the same calls, so the error from sampling those calls cancels out.
  bool has_same_inputs = false;
  // Run N of A and run N of B shared a process, so the variation between processes cancels out.
  bool has_paired_runs = false;
  // Both sides were measured in the same way, so whatever bias the probes leave is in both.
  bool has_same_offset = false;
  // A ratio of B to A that a known change in the machine, such as clock speed, could explain in
  // whole or in part. Intervals are widened by it.
  double machine_ratio = 1;
  // A 95% bound on the unobserved relative drift of the machine between the two sides.
  double drift = 0;
};

struct ComparisonOptions {
  std::vector<Quantile> quantiles = default_quantiles();
  double min_effect = 0.02;  // a smaller change is never `slower` or `faster`
  double min_delta_ns = 0;   // nor is a change of fewer nanoseconds than this
  double tolerance = 0.10;   // for `same` at the median; it doubles at p90, again at p99, and so on
  bool tests_shapes = true;
  // The chance that an interval misses. It is lower where the same question is asked again.
  double alpha = 0.05;
  // How many sets of comparisons, made one after another, share that chance of a false alarm.
  size_t questions = 1;
};

// Pairs that are compared together share one 5% chance of a false alarm.
std::vector<Comparison> compare(const std::vector<LatencyPair>& pairs,
                                const ComparisonOptions& options);

// Fills in the verdicts of a comparison whose values and intervals come from elsewhere.
void judge_intervals(Comparison& comparison, const ComparisonOptions& options);

// The first comparison, with its intervals widened to cover those of the others. They must all have
// been made with these options. The intervals also cover each change multiplied by `scale`.
Comparison covering(const std::vector<Comparison>& comparisons, double scale,
                    const ComparisonOptions& options);

// A ratio is written as "+3.1%" or "12.5x", and an interval as "+1.0% to +5.2%".
std::string format_ratio(double ratio);
std::string format_interval(const Bounds& ratios);

// A quantile with its own 95% interval, for drawing.
struct CurvePoint {
  double fraction = 0;
  double ns = 0;
  std::optional<Bounds> band;
};

// The quantile's 95% interval in nanoseconds, or nullopt if the quantile or its error is unknown.
std::optional<Bounds> quantile_bounds(const Latencies& latencies, double fraction);

// Points in ascending order. They are dense in both tails, and go only as far as the data supports.
std::vector<CurvePoint> quantile_curve(const Latencies& latencies);
// Likewise without bands, since a Distribution does not know how its calls depend on each other.
std::vector<CurvePoint> quantile_curve(const Distribution& latency);

}  // namespace microflow
