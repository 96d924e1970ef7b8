// A log-linear histogram of nanoseconds. Values under 256 have a bucket each; above that, every
// doubling is cut into 128 equal buckets, so none is wider than 0.79% of its lower edge.
#pragma once

#include <cstdint>
#include <limits>
#include <map>

#include "base/bytes.h"

namespace microflow {

class Histogram {
 public:
  // The last bucket also takes everything from 2^44 ns, nearly five hours.
  static constexpr uint32_t kBucketCount = (44 - 6) * 128;

  static uint32_t bucket_of(uint64_t value);
  static uint64_t lowest_in(uint32_t bucket);
  static uint64_t highest_in(uint32_t bucket) { return lowest_in(bucket + 1) - 1; }

  void add(uint64_t value);
  // For counts bucketed elsewhere; follow with set_extremes().
  void add_to_bucket(uint32_t bucket, uint64_t count);
  void set_extremes(uint64_t min, uint64_t max);

  uint64_t count() const { return count_; }
  uint64_t min() const { return min_; }
  uint64_t max() const { return max_; }
  const std::map<uint32_t, uint64_t>& buckets() const { return buckets_; }

  // The bucket's representative value: its midpoint, kept within the exact minimum and maximum.
  double value_of(uint32_t bucket) const;

  // Pairs of LEB128 numbers: the step from the previous bucket, then the count.
  Bytes encode_buckets() const;
  static Histogram decode(ByteView buckets, uint64_t min, uint64_t max);

 private:
  std::map<uint32_t, uint64_t> buckets_;
  uint64_t count_ = 0;
  uint64_t min_ = std::numeric_limits<uint64_t>::max();
  uint64_t max_ = 0;
};

}  // namespace microflow
