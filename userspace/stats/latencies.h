// The latencies of one side of a comparison.
//
// Calls that are close in time, or in the same process, are correlated. So the values are kept in
// blocks, one for each period of time or each process, and the variation between the blocks
// determines every confidence interval.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stats/comparison.h"
#include "stats/ecdf.h"

namespace microflow {

enum class ValueKind : uint8_t { kPerCall, kBatchMeans, kBuckets };

const char* name_of(ValueKind kind);

// Calls from `low` to `high` nanoseconds, both included. `high` may be infinite.
struct Bucket {
  double low = 0;
  double high = 0;
  double count = 0;
};

// Latencies from one run, or from one stretch of time.
class Batch {
 public:
  // `count` calls, each standing for `weight`.
  void add(double ns, double weight = 1, double count = 1);
  void add(const Distribution& calls);

 private:
  friend class Latencies;

  std::vector<WeightedValue> values_;
  double count_ = 0;
  double squared_weights_ = 0;
};

class Latencies {
 public:
  enum class Blocks : uint8_t { kTime, kRuns, kOneValueEach };

  struct Block {
    Ecdf values;  // rounded down slightly if the series is long
    double effective_count = 0;
  };

  // The number of blocks in a time series: few enough that most correlation stays within a block,
  // and enough to estimate their variance.
  static constexpr size_t kTimeBlocks = 20;

  // These three take values from one process, in time order.
  static Latencies of_series(std::vector<double> ns);
  static Latencies of_intervals(std::vector<Batch> intervals);
  static Latencies of_histograms(const std::vector<std::vector<Bucket>>& intervals);
  // For values whose order is lost. Correlation cannot be measured, so they count as independent.
  static Latencies of_unordered(std::vector<double> ns);
  // Each run is a process. With `repeats_inputs`, each timed the same calls as the others.
  static Latencies of_runs(std::vector<Batch> runs, bool repeats_inputs);
  // Like of_runs(), where each "run" is all of a host's calls. There must be at least two.
  static Latencies of_hosts(std::vector<Batch> hosts);
  // Each value is the time of a whole process.
  static Latencies of_processes(std::vector<double> ns);
  // Each value is the mean of many calls, which hides their spread.
  static Latencies of_means(std::vector<double> ns);

  // Sets the systematic error, which more calls do not average out. `ns` is the absolute error of
  // the probe overhead or the timer, and `share` is a relative error.
  void set_uncertainty(double ns, double share = 0);

  ValueKind kind() const { return kind_; }
  Blocks block_kind() const { return block_kind_; }
  const Ecdf& pooled() const { return pooled_; }
  const std::vector<Block>& blocks() const { return blocks_; }
  uint64_t count() const { return static_cast<uint64_t>(count_); }
  uint64_t processes() const { return processes_; }
  const char* process_noun() const { return process_noun_; }  // "run" or "host"
  bool repeats_inputs() const { return repeats_inputs_; }
  // Whether each value is a run or a repetition of its own, as benchmark tools give them.
  bool has_a_value_per_run() const { return has_a_value_per_run_; }
  // The effective sample size, which allows for the weights and does not count repetitions.
  double effective_count() const { return effective_count_; }
  double uncertainty_ns() const { return uncertainty_ns_; }
  double uncertainty_share() const { return uncertainty_share_; }

  // Whether there are enough values, of a suitable kind, to estimate that quantile.
  bool reaches(double fraction) const;
  // Returns nullopt if reaches() is false, or if the quantile is too short to measure or in an
  // open-ended bucket. For buckets, the result is the bucket's upper edge.
  std::optional<double> quantile(double fraction) const;
  // Like quantile(), but without its checks.
  double unchecked_quantile(double fraction) const;
  // The range that a value of pooled() stands for: its bucket, or just the value itself.
  Bounds extent_of(double value) const;
  // Whether the buckets are too wide to show a shape.
  bool is_coarse() const;
  // Converts to a Distribution. A long series is thinned, and each bucket's calls are spread evenly
  // over the bucket.
  Distribution distribution() const;
  // Describes the data, as in "2,000 calls in each of 3 runs".
  std::string basis() const;

 private:
  void pool(std::vector<Batch> batches);

  ValueKind kind_ = ValueKind::kPerCall;
  Blocks block_kind_ = Blocks::kTime;
  Ecdf pooled_;
  std::vector<Block> blocks_;
  std::vector<Bounds> extents_;  // for each of pooled_'s values, if they are buckets
  double count_ = 0;
  double effective_count_ = 0;
  uint64_t processes_ = 1;
  const char* process_noun_ = "run";
  bool repeats_inputs_ = false;
  bool has_a_value_per_run_ = false;
  double uncertainty_ns_ = 0;
  double uncertainty_share_ = 0;
};

}  // namespace microflow
