#include "stats/pooled_latency.h"

#include <algorithm>
#include <cmath>

namespace microflow {

double& PooledLatency::weight_in(uint32_t bucket) {
  if (weights_.empty()) first_bucket_ = bucket;
  if (bucket < first_bucket_) {
    weights_.insert(weights_.begin(), first_bucket_ - bucket, 0);
    first_bucket_ = bucket;
  }
  if (bucket - first_bucket_ >= weights_.size()) weights_.resize(bucket - first_bucket_ + 1);
  return weights_[bucket - first_bucket_];
}

void PooledLatency::extend(double min_ns, double max_ns, uint64_t count) {
  min_ns_ = count_ == 0 ? min_ns : std::min(min_ns_, min_ns);
  max_ns_ = count_ == 0 ? max_ns : std::max(max_ns_, max_ns);
  count_ += count;
}

void PooledLatency::add(const Histogram& histogram, double offset_ns, double uncertainty_ns,
                        double weight) {
  if (histogram.count() == 0) return;
  extend(static_cast<double>(histogram.min()) - offset_ns,
         static_cast<double>(histogram.max()) - offset_ns, histogram.count());
  for (const auto& [bucket, count] : histogram.buckets()) {
    const double ns = std::clamp(histogram.value_of(bucket) - offset_ns, 0.0, 0x1p62);
    weight_in(Histogram::bucket_of(std::llround(ns))) += weight * static_cast<double>(count);
  }
  squared_weights_ += weight * weight * static_cast<double>(histogram.count());
  uncertainties_ns_ += uncertainty_ns * static_cast<double>(histogram.count());
}

void PooledLatency::add(const PooledLatency& other) {
  if (other.count_ == 0) return;
  extend(other.min_ns_, other.max_ns_, other.count_);
  for (uint32_t bucket = other.first_bucket_; const double weight : other.weights_)
    weight_in(bucket++) += weight;
  squared_weights_ += other.squared_weights_;
  uncertainties_ns_ += other.uncertainties_ns_;
}

Distribution PooledLatency::distribution() const {
  if (count_ == 0) return {};
  // The extremes are exact. Their calls' weight is in their buckets.
  std::map<double, double> weights = {{min_ns_, 0}, {max_ns_, 0}};
  double total = 0;
  for (uint32_t bucket = first_bucket_; const double weight : weights_) {
    const auto middle =
        static_cast<double>(Histogram::lowest_in(bucket) + Histogram::highest_in(bucket)) / 2;
    if (weight > 0) weights[std::clamp(middle, min_ns_, max_ns_)] += weight;
    total += weight;
    ++bucket;
  }
  Distribution result(std::move(weights), count_, total * total / squared_weights_);
  result.set_resolution(uncertainties_ns_ / static_cast<double>(count_));
  return result;
}

}  // namespace microflow
