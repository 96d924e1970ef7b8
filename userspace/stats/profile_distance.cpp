#include "stats/profile_distance.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

namespace microflow {
namespace {

double total_variation(const std::vector<SharedSamples>& instructions, double reference_count,
                       double other_count) {
  // A bin with fewer samples than this would add more noise than evidence.
  const double least_for_own_bin = std::max(5.0, 0.01 * reference_count);
  std::array<double, 256> pooled{};
  double sum = 0;
  for (const SharedSamples& each : instructions) {
    const auto reference = static_cast<double>(each.reference);
    const double difference =
        reference / reference_count - static_cast<double>(each.other) / other_count;
    if (reference >= least_for_own_bin) {
      sum += std::abs(difference);
    } else {
      pooled.at(each.kind) += difference;
    }
  }
  for (const double difference : pooled) sum += std::abs(difference);
  return sum / 2;
}

}  // namespace

// The noise comes from dealing all the samples out afresh, as in a permutation test.
ProfileDistance compare_profiles(const std::vector<SharedSamples>& instructions) {
  constexpr int kDeals = 40;
  std::vector<uint32_t> deck;
  size_t reference_count = 0;
  for (uint32_t index = 0; index < instructions.size(); ++index) {
    deck.insert(deck.end(), instructions[index].reference + instructions[index].other, index);
    reference_count += instructions[index].reference;
  }
  const auto distance_of = [&](const std::vector<SharedSamples>& dealt) {
    return total_variation(dealt, static_cast<double>(reference_count),
                           static_cast<double>(deck.size() - reference_count));
  };
  std::mt19937_64 random(deck.size());
  double sum = 0;
  double squares = 0;
  std::vector<SharedSamples> dealt = instructions;
  for (int deal = 0; deal < kDeals; ++deal) {
    std::ranges::shuffle(deck, random);
    for (SharedSamples& each : dealt) each.reference = each.other = 0;
    for (size_t card = 0; card < deck.size(); ++card)
      ++(card < reference_count ? dealt[deck[card]].reference : dealt[deck[card]].other);
    const double distance = distance_of(dealt);
    sum += distance;
    squares += distance * distance;
  }
  const double mean = sum / kDeals;
  return {distance_of(instructions), mean,
          std::sqrt(std::max(0.0, squares / kDeals - mean * mean))};
}

}  // namespace microflow
