#include "stats/latencies.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/units.h"
#include "stats/sort.h"

namespace microflow {
namespace {

// A longer series has its blocks rounded to cells, since sorting them as well as the whole would
// double the time and the memory.
constexpr size_t kLongestExactSeries = 1 << 19;
constexpr int kBlockCellBits = 16;
constexpr double kWidestFineBucket = 0.02;

Ecdf rounded_to_cells(std::span<const double> values, const CellScale& scale) {
  std::vector<uint32_t> counts(scale.size());
  for (const double value : values) ++counts[scale.cell_of(value)];
  std::vector<WeightedValue> cells;
  for (size_t cell = 0; cell < counts.size(); ++cell) {
    if (counts[cell] > 0)
      cells.push_back({scale.lowest_in(cell), static_cast<double>(counts[cell])});
  }
  return Ecdf(std::move(cells));
}

// Also turns -0 into 0, as sorting needs.
double at_least_zero(double ns) { return ns > 0 ? ns : 0; }

// A bucket is represented by its upper edge, or by its lower edge if it is open-ended.
double stand_in_for(const Bucket& bucket) {
  return at_least_zero(std::isinf(bucket.high) ? bucket.low : bucket.high);
}

}  // namespace

const char* name_of(ValueKind kind) {
  static constexpr std::array kNames = {"per-call", "batch-means", "buckets"};
  return kNames.at(static_cast<size_t>(kind));
}

void Batch::add(double ns, double weight, double count) {
  if (weight * count <= 0) return;
  values_.push_back({at_least_zero(ns), weight * count});
  count_ += count;
  squared_weights_ += weight * weight * count;
}

void Batch::add(const Distribution& calls) {
  if (calls.count() == 0) return;
  for (const auto& [ns, weight] : calls.weights()) {
    if (weight > 0) values_.push_back({at_least_zero(ns), weight});
  }
  count_ += static_cast<double>(calls.count());
  squared_weights_ += calls.total_weight() * calls.total_weight() / calls.effective_count();
}

void Latencies::pool(std::vector<Batch> batches) {
  // Kish's effective sample size.
  const auto worth = [](const Ecdf& values, double squared_weights) {
    return values.total_weight() * values.total_weight() / squared_weights;
  };
  std::vector<WeightedValue> all;
  double squared_weights = 0;
  for (Batch& batch : batches) {
    if (batch.values_.empty()) continue;
    all.insert(all.end(), batch.values_.begin(), batch.values_.end());
    count_ += batch.count_;
    squared_weights += batch.squared_weights_;
    Block& block = blocks_.emplace_back(Block{Ecdf(std::move(batch.values_))});
    block.effective_count = worth(block.values, batch.squared_weights_);
  }
  pooled_ = Ecdf(std::move(all));
  if (!pooled_.empty()) effective_count_ = worth(pooled_, squared_weights);
}

Latencies Latencies::of_series(std::vector<double> ns) {
  for (double& value : ns) value = at_least_zero(value);
  Latencies latencies;
  latencies.count_ = latencies.effective_count_ = static_cast<double>(ns.size());
  std::optional<CellScale> scale;
  if (ns.size() > kLongestExactSeries) scale.emplace(ns, kBlockCellBits);
  const size_t blocks = std::min(kTimeBlocks, ns.size());
  for (size_t index = 0; index < blocks; ++index) {
    const size_t start = ns.size() * index / blocks;
    const auto part = std::span(ns).subspan(start, ns.size() * (index + 1) / blocks - start);
    latencies.blocks_.push_back(
        {scale ? rounded_to_cells(part, *scale) : Ecdf(std::vector(part.begin(), part.end())),
         static_cast<double>(part.size())});
  }
  if (blocks == ns.size()) latencies.block_kind_ = Blocks::kOneValueEach;
  latencies.pooled_ = Ecdf(std::move(ns));
  return latencies;
}

Latencies Latencies::of_unordered(std::vector<double> ns) {
  Latencies latencies = of_series(std::move(ns));
  latencies.block_kind_ = Blocks::kTime;
  latencies.blocks_.clear();
  return latencies;
}

Latencies Latencies::of_intervals(std::vector<Batch> intervals) {
  std::erase_if(intervals, [](const Batch& interval) { return interval.values_.empty(); });
  std::vector<Batch> blocks(std::min(kTimeBlocks, intervals.size()));
  for (size_t index = 0; index < intervals.size(); ++index) {
    const Batch interval = std::move(intervals[index]);
    Batch& block = blocks[index * blocks.size() / intervals.size()];
    block.values_.insert(block.values_.end(), interval.values_.begin(), interval.values_.end());
    block.count_ += interval.count_;
    block.squared_weights_ += interval.squared_weights_;
  }
  Latencies latencies;
  latencies.pool(std::move(blocks));
  return latencies;
}

Latencies Latencies::of_histograms(const std::vector<std::vector<Bucket>>& intervals) {
  std::vector<Batch> batches;
  std::map<double, Bounds> extents;
  for (const std::vector<Bucket>& interval : intervals) {
    Batch& batch = batches.emplace_back();
    for (const Bucket& bucket : interval) {
      if (bucket.count <= 0) continue;
      const double value = stand_in_for(bucket);
      batch.add(value, 1, bucket.count);
      Bounds& extent = extents.try_emplace(value, Bounds{value, value}).first->second;
      extent = {std::min(extent.low, at_least_zero(bucket.low)),
                std::max(extent.high, bucket.high)};
    }
  }
  Latencies latencies = of_intervals(std::move(batches));
  latencies.kind_ = ValueKind::kBuckets;
  for (const double value : latencies.pooled_.values())
    latencies.extents_.push_back(extents[value]);
  return latencies;
}

Latencies Latencies::of_runs(std::vector<Batch> runs, bool repeats_inputs) {
  std::erase_if(runs, [](const Batch& run) { return run.values_.empty(); });
  if (runs.size() == 1) {
    std::vector<Batch> calls(runs.front().values_.size());
    for (size_t index = 0; index < calls.size(); ++index)
      calls[index].add(runs.front().values_[index].ns, runs.front().values_[index].weight);
    return of_intervals(std::move(calls));
  }
  Latencies latencies;
  latencies.block_kind_ = Blocks::kRuns;
  latencies.processes_ = runs.size();
  latencies.repeats_inputs_ = repeats_inputs;
  latencies.pool(std::move(runs));
  if (repeats_inputs && latencies.processes_ > 0)
    latencies.effective_count_ /= static_cast<double>(latencies.processes_);
  return latencies;
}

Latencies Latencies::of_hosts(std::vector<Batch> hosts) {
  Latencies latencies = of_runs(std::move(hosts), false);
  latencies.process_noun_ = "host";
  return latencies;
}

Latencies Latencies::of_processes(std::vector<double> ns) {
  Latencies latencies = of_series(std::move(ns));
  latencies.processes_ = latencies.count();
  latencies.has_a_value_per_run_ = true;
  return latencies;
}

Latencies Latencies::of_means(std::vector<double> ns) {
  Latencies latencies = of_series(std::move(ns));
  latencies.kind_ = ValueKind::kBatchMeans;
  latencies.has_a_value_per_run_ = true;
  return latencies;
}

void Latencies::set_uncertainty(double ns, double share) {
  uncertainty_ns_ = ns;
  uncertainty_share_ = share;
}

bool Latencies::reaches(double fraction) const {
  if (pooled_.empty()) return false;
  if (has_a_value_per_run_ && fraction == 0.5) return true;
  return kind_ != ValueKind::kBatchMeans &&
         std::round(effective_count_) >= static_cast<double>(samples_needed(fraction));
}

std::optional<double> Latencies::quantile(double fraction) const {
  if (!reaches(fraction)) return std::nullopt;
  const double value = unchecked_quantile(fraction);
  if (value < uncertainty_ns_ || std::isinf(extent_of(value).high)) return std::nullopt;
  return value;
}

double Latencies::unchecked_quantile(double fraction) const {
  if (!has_a_value_per_run_ || fraction != 0.5) return pooled_.quantile(fraction);
  // The median as the benchmark tools print it.
  const std::span<const double> values = pooled_.values();
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Bounds Latencies::extent_of(double value) const {
  if (extents_.empty()) return {value, value};
  const size_t index = std::ranges::lower_bound(pooled_.values(), value) - pooled_.values().begin();
  return extents_[std::min(index, extents_.size() - 1)];
}

bool Latencies::is_coarse() const {
  if (extents_.empty()) return false;
  const Bounds middle = extent_of(pooled_.quantile(0.5));
  return middle.high - middle.low > kWidestFineBucket * middle.low ||
         std::isinf(extents_.back().high);
}

Distribution Latencies::distribution() const {
  constexpr size_t kMostValues = 100'000;
  constexpr int kValuesInABucket = 8;
  const std::span<const double> values = pooled_.values();
  std::map<double, double> weights;
  for (size_t start = 0, end = 0; start < values.size(); start = end) {
    // Merge fewer values towards both ends, so that the tails stay exact.
    const size_t from_end = std::min(start, values.size() - start - 1);
    end = start + 1 + (values.size() > kMostValues ? from_end / 1000 : 0);
    const double weight = pooled_.weight_of_first(end) - pooled_.weight_of_first(start);
    const auto [low, high] = extent_of(values[(start + end - 1) / 2]);
    const int parts = high > low && std::isfinite(high) ? kValuesInABucket : 1;
    for (int part = 0; part < parts; ++part)
      weights[parts == 1 ? low : low + (high - low) * (part + 0.5) / parts] += weight / parts;
  }
  Distribution distribution(std::move(weights), count(), effective_count_);
  distribution.set_resolution(uncertainty_ns_);
  return distribution;
}

std::string Latencies::basis() const {
  if (kind_ == ValueKind::kBatchMeans) return count_of(count(), "batch mean");
  if (has_a_value_per_run_) return count_of(count(), "run") + " of a command";
  const std::string calls =
      count_of(count(), "call") + (kind_ == ValueKind::kBuckets ? " in buckets" : "");
  if (block_kind_ != Blocks::kRuns || pooled_.empty()) return calls + " from one run";
  if (!repeats_inputs_ || count() % processes_ != 0)
    return fmt::format("{} from {} runs", calls, processes_);
  return fmt::format("{} in each of {} runs", count_of(count() / processes_, "call"), processes_);
}

}  // namespace microflow
