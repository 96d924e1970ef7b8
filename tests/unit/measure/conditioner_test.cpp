#include "measure/conditioner.h"

#include <set>

#include "../property.h"

namespace microflow {
namespace {

// 20 lines that only this call touches, and then some that all calls do.
Footprint footprint_with(uint64_t common_lines) {
  Footprint footprint;
  for (uint64_t index = 0; index < 20 + common_lines; ++index)
    footprint.lines.push_back(
        {Address(0x10000 + index * kLineSize), false, -1, index < 20 ? 1U : 500});
  return footprint;
}

std::set<Address> flushed_early(const Footprint& footprint, const Conditions& conditions,
                                uint64_t seed) {
  std::mt19937_64 random(seed);
  const Preparation preparation = plan_actions(footprint, conditions, {}, random);
  return {preparation.flushed_early.begin(), preparation.flushed_early.end()};
}

Conditions flushing(double share) {
  return {.data = {{share, share, share}}, .evicts_rare_lines = true, .only_flushes = true};
}

TEST(Conditioner, ABuildWithFewerHotLinesGetsTheSameLinesCold) {
  const Footprint recorded = footprint_with(30);
  Footprint other = footprint_with(2);
  relate_to_recorded(other, recorded);
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const std::set<Address> cold = flushed_early(recorded, flushing(0.2), seed);
    EXPECT_EQ(cold.size(), 10);
    EXPECT_EQ(flushed_early(other, flushing(0.2), seed), cold);
  }
}

TEST(Conditioner, TheLinesThatProductionWaitedForGoFirst) {
  Footprint footprint = footprint_with(0);
  footprint.lines[7].stall = 3;
  Conditions conditions = flushing(0.05);
  conditions.follows_profile = true;
  EXPECT_EQ(flushed_early(footprint, conditions, 1), std::set{footprint.lines[7].address});
}

}  // namespace
}  // namespace microflow
