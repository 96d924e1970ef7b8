// Accumulates the histograms that a reader finds.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "import/imported.h"

namespace microflow {

// A series of histograms in time order. Neighbours are merged as they are added, so a log of any
// length takes little memory.
class HistogramSeries {
 public:
  // The buckets are in the file's own unit. Fails if a bucket's edges or count are impossible.
  void add(const std::vector<Bucket>& interval);

  uint64_t intervals() const { return intervals_; }
  size_t buckets_held() const;
  ImportedSeries finish(std::string name, const TimeUnit& unit) const;

 private:
  using Counts = std::map<std::pair<double, double>, double>;

  std::vector<Counts> stretches_;
  uint64_t intervals_ = 0;
  uint64_t intervals_a_stretch_ = 1;
  double count_ = 0;
};

}  // namespace microflow
