#include "import/histogram_series.h"

#include <cmath>

#include "base/error.h"
#include "base/units.h"

namespace microflow {
namespace {

// Enough merged intervals that the time blocks made from them have nearly equal lengths.
constexpr size_t kMostStretches = 8 * Latencies::kTimeBlocks;
constexpr double kMostCounted = 1e15;

}  // namespace

void HistogramSeries::add(const std::vector<Bucket>& interval) {
  if (intervals_ == kMostStretches * intervals_a_stretch_) {
    std::vector<Counts> merged(kMostStretches / 2);
    for (size_t index = 0; index < stretches_.size(); ++index) {
      for (const auto& [edges, count] : stretches_[index]) merged[index / 2][edges] += count;
    }
    stretches_ = std::move(merged);
    intervals_a_stretch_ *= 2;
  }
  if (intervals_++ % intervals_a_stretch_ == 0) stretches_.emplace_back();
  for (const auto& [low, high, count] : interval) {
    if (!(low <= high) || low > 1e20 || (high > 1e20 && !std::isinf(high)))
      fail("a bucket runs from {} to {}", low, high);
    if (!(count >= 0) || count != std::floor(count) || (count_ += count) > kMostCounted)
      fail("a bucket's count, {}, is impossible", count);
    if (count > 0) stretches_.back()[{low, high}] += count;
  }
}

size_t HistogramSeries::buckets_held() const {
  size_t held = 0;
  for (const Counts& stretch : stretches_) held += stretch.size();
  return held;
}

ImportedSeries HistogramSeries::finish(std::string name, const TimeUnit& unit) const {
  std::vector<std::vector<Bucket>> intervals;
  double negative = 0;
  for (const Counts& stretch : stretches_) {
    std::vector<Bucket>& buckets = intervals.emplace_back();
    for (const auto& [edges, count] : stretch) {
      buckets.push_back({edges.first * unit.ns, edges.second * unit.ns, count});
      if (edges.second < 0) negative += count;
    }
  }
  ImportedSeries series{std::move(name), Latencies::of_histograms(intervals)};
  // The tools record whole units, so each value is uncertain by half a unit.
  if (unit.ns > 1) series.latencies.set_uncertainty(unit.ns / 2);
  if (const auto count = static_cast<uint64_t>(negative); count > 0) {
    series.omissions.push_back({count, count_of(count, "negative value") + ", counted as zero"});
  }
  return series;
}

}  // namespace microflow
