#include <algorithm>
#include <cmath>
#include <random>

#include "../property.h"
#include "collector.h"
#include "stats/dependence.h"
#include "stats/distribution.h"

namespace microflow {
namespace {

uint64_t any_latency() { return pick<uint64_t>(0, uint64_t{1} << pick(1, 44)); }

TEST(Histogram, BucketsTileTheRangeAndAreUnderOnePercentWide) {
  for (uint32_t bucket = 0; bucket < Histogram::kBucketCount; ++bucket) {
    const uint64_t low = Histogram::lowest_in(bucket);
    const uint64_t high = Histogram::highest_in(bucket);
    ASSERT_LE((high - low) * 100, low);
    for (const uint64_t value : {low, high}) {
      ASSERT_EQ(Histogram::bucket_of(value), bucket);
      ASSERT_EQ(mf_bucket_of(value), bucket);
    }
  }
  EXPECT_EQ(mf_bucket_of(~0ULL), Histogram::kBucketCount - 1);
}

PROPERTY(Histogram, SurvivesEncoding, ()) {
  Histogram histogram;
  for (int i = pick(1, 200); i > 0; --i) histogram.add(any_latency());
  const Histogram decoded =
      Histogram::decode(histogram.encode_buckets(), histogram.min(), histogram.max());
  RC_ASSERT(decoded.buckets() == histogram.buckets());
}

TEST(Histogram, CrossedExtremesInOneBucketAreOrdered) {
  Histogram histogram;
  histogram.add(100'001);
  const Histogram decoded = Histogram::decode(histogram.encode_buckets(), 100'002, 100'001);
  EXPECT_EQ(decoded.min(), 100'001U);
  EXPECT_EQ(decoded.max(), 100'002U);
}

PROPERTY(Histogram, RandomBytesDecodeOrFail, (const Bytes& bytes)) {
  const std::string error =
      error_from([&] { RC_ASSERT(Histogram::decode(bytes, 0, 0).buckets().size() <= 1U); });
  RC_ASSERT(error.empty() || error.starts_with("a histogram"));
}

PROPERTY(Distribution, BucketedQuantilesAreWithinHalfAPercent, ()) {
  std::vector<uint64_t> values(pick(1, 500));
  std::ranges::generate(values, any_latency);
  Histogram histogram;
  for (const uint64_t value : values) histogram.add(value);
  Distribution distribution;
  distribution.add(histogram, 0);
  std::ranges::sort(values);
  const size_t percent = pick(1, 100);
  const auto exact = static_cast<double>(values[(values.size() * percent + 99) / 100 - 1]);
  const double estimate = distribution.unchecked_quantile(static_cast<double>(percent) / 100);
  RC_ASSERT(std::abs(estimate - exact) <= 0.005 * exact);
  RC_ASSERT(distribution.min() == static_cast<double>(values.front()));
  RC_ASSERT(distribution.max() == static_cast<double>(values.back()));
}

TEST(Distribution, ClaimsOnlyWhatTheDataSupports) {
  Distribution distribution;
  EXPECT_FALSE(distribution.min() || distribution.quantile(0.5));
  for (int i = 1; i <= 298; ++i) distribution.add(i);
  EXPECT_FALSE(distribution.quantile(0.99));
  distribution.add(299);
  EXPECT_EQ(distribution.quantile(0.99), 297);
  distribution.set_resolution(200);
  EXPECT_FALSE(distribution.quantile(0.5) || distribution.min());
  EXPECT_EQ(distribution.max(), 299);
}

TEST(Distribution, HonoursWeights) {
  Distribution distribution;
  for (int i = 0; i < 400; ++i) distribution.add(1, 1);
  for (int i = 0; i < 40; ++i) distribution.add(2, 100);
  EXPECT_EQ(distribution.quantile(0.5), 2);
  EXPECT_FALSE(distribution.quantile(0.99)) << "440 calls, but worth fewer than 50";
  EXPECT_TRUE(distribution.is_too_uneven_for(0.99));
  EXPECT_FALSE(distribution.is_too_uneven_for(0.5));
  EXPECT_FALSE(distribution.is_too_uneven_for(0.999)) << "even weights would not do either";
}

TEST(Quantiles, Parse) {
  const auto quantiles = parse_quantiles("p99.990, p50,p50");
  ASSERT_EQ(quantiles.size(), 2U);
  EXPECT_EQ(quantiles[1].name, "p99.99");
  for (const char* bad : {"", "50", "p", "p0", "p100", "pnan", "p50,"}) {
    EXPECT_NE(error_from([&] { parse_quantiles(bad); }), "") << bad;
  }
}

PROPERTY(Distribution, LosesJustThePartThatIsTakenOut, ()) {
  std::mt19937_64 random(pick(0, 1000000));
  Distribution all;
  Distribution usual;
  Distribution slow;
  for (int call = 0; call < 500; ++call) {
    const bool is_slow = call % 10 == 0;
    const auto ns = static_cast<double>(10 * (random() % 100 + (is_slow ? 50 : 0)));
    all.add(ns);
    // The part has another probe floor taken off.
    (is_slow ? slow : usual).add(is_slow ? ns + 2 : ns);
  }
  RC_ASSERT(all.without(slow).weights() == usual.weights());
  RC_ASSERT(all.without(all).count() == 0U);
}

// Two seconds at 2,000 calls a second, then two at 50,000, sampled as BPF does it.
PROPERTY(Dependence, IsFoundOnlyWhereThereIsOne, ()) {
  std::mt19937_64 random(pick(0, 1000000));
  std::exponential_distribution<> noise;
  const uint64_t values = pick(3, 50);
  std::vector<Observation> unrelated;
  std::vector<Observation> peaked;
  for (int count = pick(300, 1000); count > 0; --count) {
    const auto cause = static_cast<double>(random() % values);
    unrelated.push_back({cause, noise(random)});
    peaked.push_back(
        {cause, noise(random) - 30 * std::abs(cause / static_cast<double>(values - 1) - 0.5)});
  }
  RC_ASSERT(!find_dependence(unrelated, 1));
  RC_ASSERT(find_dependence(peaked, 100).has_value());
}

TEST(Dependence, AFollowerAddsNothingToTheRealCause) {
  std::mt19937_64 random(1);
  std::normal_distribution<double> noise;
  std::vector<Observation> by_cause;
  std::vector<Observation> by_follower;
  std::vector<double> causes;
  std::vector<double> followers;
  for (int call = 0; call < 1000; ++call) {
    const double cause = causes.emplace_back(random() % 8);
    const double effect = cause + noise(random);
    by_cause.push_back({cause, effect});
    by_follower.push_back({followers.emplace_back(cause + noise(random)), effect});
  }
  EXPECT_TRUE(find_dependence(by_follower, 2));
  EXPECT_EQ(share_beyond(by_follower, causes), 0);
  EXPECT_GT(share_beyond(by_cause, followers), 0.05);
}

}  // namespace
}  // namespace microflow
