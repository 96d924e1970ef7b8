// One side of a comparison. Calls that are close in time, or in one process, share their luck, so
// the values are kept in blocks, and how much the blocks disagree is what sets every interval.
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
    Ecdf values;  // of a long series, rounded down a little
    double effective_count = 0;
  };

  // Long enough to hold most dependence, and enough of them to judge their spread.
  static constexpr size_t kTimeBlocks = 20;

  // Each of these takes its values in the order of time, from one process.
  static Latencies of_series(std::vector<double> ns);
  static Latencies of_intervals(std::vector<Batch> intervals);
  static Latencies of_histograms(const std::vector<std::vector<Bucket>>& intervals);
  // Where the order is lost, dependence cannot be seen, and the values count as independent.
  static Latencies of_unordered(std::vector<double> ns);
  // Each run is a process. With `repeats_inputs`, each timed the same calls as the others.
  static Latencies of_runs(std::vector<Batch> runs, bool repeats_inputs);
  // Each value is the time of a whole process.
  static Latencies of_processes(std::vector<double> ns);
  // Each value is the mean of many calls, which hides their spread.
  static Latencies of_means(std::vector<double> ns);

  // What no number of calls averages out: the error of the probe floor or the timer, and a share.
  void set_uncertainty(double ns, double share = 0);

  ValueKind kind() const { return kind_; }
  Blocks block_kind() const { return block_kind_; }
  const Ecdf& pooled() const { return pooled_; }
  const std::vector<Block>& blocks() const { return blocks_; }
  uint64_t count() const { return static_cast<uint64_t>(count_); }
  uint64_t processes() const { return processes_; }
  bool repeats_inputs() const { return repeats_inputs_; }
  // Whether each value is a run or a repetition of its own, as benchmark tools give them.
  bool has_a_value_per_run() const { return has_a_value_per_run_; }
  // What they are worth, given their weights and without repetitions.
  double effective_count() const { return effective_count_; }
  double uncertainty_ns() const { return uncertainty_ns_; }
  double uncertainty_share() const { return uncertainty_share_; }

  // Whether there are values enough, and of a kind, to show that quantile.
  bool reaches(double fraction) const;
  // Nothing if out of reach, too short to measure, or in an open-ended bucket. For buckets, it is
  // the highest value in the bucket.
  std::optional<double> quantile(double fraction) const;
  // Whether or not it can be stood behind.
  double unchecked_quantile(double fraction) const;
  // Where a value of pooled() really lies: its bucket, or just itself.
  Bounds extent_of(double value) const;
  // Whether the buckets are too wide to show a shape.
  bool is_coarse() const;
  // Thinned if it is long, and with each bucket's calls spread evenly over it.
  Distribution distribution() const;
  // "2,000 calls in each of 3 runs"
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
  bool repeats_inputs_ = false;
  bool has_a_value_per_run_ = false;
  double uncertainty_ns_ = 0;
  double uncertainty_share_ = 0;
};

}  // namespace microflow
