#include "stats/histogram.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"

namespace microflow {
namespace {

constexpr uint32_t kSubBucketBits = 7;

void put_number(Bytes& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<uint8_t>(value | 0x80));
  out.push_back(static_cast<uint8_t>(value));
}

uint64_t take_number(ByteView& in) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 56 && !in.empty(); shift += 7) {
    const uint8_t byte = in.front();
    in = in.subspan(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  fail("a histogram holds a malformed number");
}

}  // namespace

uint32_t Histogram::bucket_of(uint64_t value) {
  const uint64_t shift = std::bit_width(value >> (kSubBucketBits + 1));
  return std::min<uint64_t>((shift << kSubBucketBits) + (value >> shift), kBucketCount - 1);
}

uint64_t Histogram::lowest_in(uint32_t bucket) {
  const uint32_t shift = std::max(bucket >> kSubBucketBits, 1U) - 1;
  return uint64_t{bucket - (shift << kSubBucketBits)} << shift;
}

void Histogram::add(uint64_t value) {
  add_to_bucket(bucket_of(value), 1);
  set_extremes(std::min(min_, value), std::max(max_, value));
}

void Histogram::add_to_bucket(uint32_t bucket, uint64_t count) {
  if (count == 0) return;
  buckets_[bucket] += count;
  count_ += count;
}

void Histogram::set_extremes(uint64_t min, uint64_t max) {
  min_ = min;
  max_ = max;
  // If the extremes were read while BPF was updating them, they can be swapped within one bucket.
  if (count_ > 0 && min_ > max_) std::swap(min_, max_);
}

double Histogram::value_of(uint32_t bucket) const {
  const uint64_t low = std::max(lowest_in(bucket), min_);
  const uint64_t high = std::min(highest_in(bucket), max_);
  // Past the last bucket only the extremes are known.
  return low > high ? static_cast<double>(low) : static_cast<double>(low + high) / 2;
}

Bytes Histogram::encode_buckets() const {
  Bytes encoded;
  uint32_t previous = 0;
  for (const auto& [bucket, count] : buckets_) {
    put_number(encoded, bucket - previous);
    put_number(encoded, count);
    previous = bucket;
  }
  return encoded;
}

Histogram Histogram::decode(ByteView buckets, uint64_t min, uint64_t max) {
  Histogram histogram;
  uint64_t bucket = 0;
  while (!buckets.empty()) {
    bucket += take_number(buckets);
    if (bucket >= kBucketCount) fail("a histogram names bucket {} of {}", bucket, kBucketCount);
    histogram.add_to_bucket(static_cast<uint32_t>(bucket), take_number(buckets));
  }
  if (histogram.count() > 0 && (bucket_of(min) != histogram.buckets_.begin()->first ||
                                bucket_of(max) != histogram.buckets_.rbegin()->first)) {
    fail("a histogram's extremes, {} and {}, do not match its buckets", min, max);
  }
  histogram.set_extremes(min, max);
  return histogram;
}

}  // namespace microflow
