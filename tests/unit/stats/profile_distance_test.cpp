#include "stats/profile_distance.h"

#include <random>

#include "../property.h"

namespace microflow {
namespace {

// Each side's samples fall on `count` instructions, with shares of 1/(N+1). The other's are
// shifted.
std::vector<SharedSamples> sampled(size_t count, int samples, size_t shift, uint64_t seed) {
  std::vector<double> shares;
  std::vector<SharedSamples> instructions(count + shift);
  shares.reserve(count);
  for (size_t index = 0; index < count; ++index)
    shares.push_back(1 / (static_cast<double>(index) + 1));
  for (size_t index = count; index < instructions.size(); ++index) instructions[index].kind = 1;
  std::mt19937_64 random(seed);
  std::discrete_distribution<size_t> draw(shares.begin(), shares.end());
  for (int sample = 0; sample < samples; ++sample) {
    ++instructions[draw(random)].reference;
    ++instructions[draw(random) + shift].other;
  }
  return instructions;
}

TEST(ProfileDistance, TwoSamplesOfOneSourceAreWithinTheNoise) {
  int beyond = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const ProfileDistance found = compare_profiles(sampled(5 + 20 * seed, 300, 0, seed));
    beyond += found.excess() > 2 * found.spread ? 1 : 0;
  }
  EXPECT_LE(beyond, 5);
}

TEST(ProfileDistance, KindsTellProfilesApartWhereNoInstructionHasManySamples) {
  const ProfileDistance found = compare_profiles(sampled(2000, 60, 2000, 1));
  EXPECT_NEAR(found.distance, 1, 1e-9);
  EXPECT_LT(found.noise, 0.3);
}

}  // namespace
}  // namespace microflow
