// The latencies of any number of recordings, in a few kilobytes.
#pragma once

#include <vector>

#include "stats/distribution.h"

namespace microflow {

// Each histogram has its own probe floor taken off, so their buckets no longer line up. This puts
// the values into the buckets of a Histogram once more, which moves each by at most 0.4%.
class PooledLatency {
 public:
  // Takes `offset_ns`, which is good to `uncertainty_ns`, off every value.
  void add(const Histogram& histogram, double offset_ns, double uncertainty_ns, double weight);
  void add(const PooledLatency& other);

  uint64_t count() const { return count_; }
  // Its resolution is the mean uncertainty of the calls.
  Distribution distribution() const;

 private:
  double& weight_in(uint32_t bucket);
  void extend(double min_ns, double max_ns, uint64_t count);

  uint32_t first_bucket_ = 0;
  std::vector<double> weights_;
  uint64_t count_ = 0;
  double squared_weights_ = 0;
  double uncertainties_ns_ = 0;
  double min_ns_ = 0;
  double max_ns_ = 0;
};

}  // namespace microflow
