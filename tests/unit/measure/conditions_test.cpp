#include "measure/conditions.h"

#include <cmath>

#include "../property.h"
#include "measure/value_spec.h"

namespace microflow {
namespace {

std::string pick_text(const std::vector<std::string>& parts) {
  std::string text;
  for (int count = pick(0, 8); count > 0; --count) text += parts[pick<size_t>(0, parts.size())];
  return text;
}

TEST(CacheSpec, RatesAreConditional) {
  Conditions conditions;
  parse_cache("l1=90%,l2=50%,l3=50%;code:l2", conditions);
  EXPECT_NEAR(conditions.data.share_in(Level::kL2), 0.05, 1e-9);
  EXPECT_NEAR(conditions.data.share_in(Level::kDram), 0.025, 1e-9);
  EXPECT_EQ(conditions.code.level_at(0.5), Level::kL2);
}

PROPERTY(CacheSpec, IsRefusedOrSumsToOne, ()) {
  Conditions conditions;
  const std::string text = pick_text(
      {"l1", "l2", "dram", "l3=", "l1=", "50%", "0%", "1e9%", ",", ";", ":", "code:", "-"});
  if (!error_from([&] { parse_cache(text, conditions); }).empty()) return;
  double total = 0;
  for (const Level level : {Level::kL1, Level::kL2, Level::kL3, Level::kDram})
    total += conditions.data.share_in(level);
  RC_ASSERT(std::abs(total - 1) < 1e-9);
}

PROPERTY(ValueSpec, IsRefusedOrGivesNumbers, ()) {
  const std::string text = pick_text(
      {"1", "-5", "0x", "1e300", "..", ":", ",", "uniform(", "normal(", "exponential(", ")", "0"});
  std::mt19937_64 random(1);
  error_from(
      [&] { RC_ASSERT(std::isfinite(ValueSpec(text).at(pick<uint64_t>(0, 100), 100, random))); });
}

TEST(ValueSpec, SpreadsALongRangeOverTheCalls) {
  std::mt19937_64 random(1);
  const ValueSpec range("0..18446744073709551615");
  EXPECT_EQ(range.at(0, 3, random), 0);
  EXPECT_GT(range.at(2, 3, random), 1e18L);
  EXPECT_EQ(ValueSpec("0..1:0.1").count(), 11U);
}

// A machine on which only data in DRAM costs anything.
}  // namespace
}  // namespace microflow
