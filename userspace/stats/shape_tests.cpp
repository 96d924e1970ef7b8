#include "stats/shape_tests.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "stats/share_error.h"
#include "stats/special_functions.h"

namespace microflow {
namespace {

constexpr int kBootstrapDraws = 1999;
constexpr int kCutsEachWay = 20;

struct MergedSums {
  double widest_gap = 0;
  double area = 0;
  double weighted_squares = 0;  // Scholz and Stephens's sum for two samples, with midranks
  double pairs_won_by_a = 0;
  double tie_cubes = 0;
};

// Steps through one side's distinct values, with its weights scaled to add up to its count.
class ValueCursor {
 public:
  explicit ValueCursor(const Latencies& side)
      : ecdf_(side.pooled()),
        values_(ecdf_.values()),
        scale_(static_cast<double>(side.count()) / ecdf_.total_weight()) {}

  double next_value() const { return passed_ < values_.size() ? values_[passed_] : INFINITY; }
  // Advances past `value`, and returns the count of values up to and including it.
  double pass(double value) {
    // Take the first step without a branch, which would be unpredictable.
    passed_ += next_value() <= value ? 1 : 0;
    while (next_value() <= value) ++passed_;
    return scale_ * ecdf_.weight_of_first(passed_);
  }

 private:
  const Ecdf& ecdf_;
  std::span<const double> values_;
  double scale_;
  size_t passed_ = 0;
};

MergedSums merge_sides(const Latencies& a, const Latencies& b) {
  const auto a_count = static_cast<double>(a.count());
  const auto b_count = static_cast<double>(b.count());
  const double count = a_count + b_count;
  ValueCursor a_cursor(a);
  ValueCursor b_cursor(b);
  MergedSums sums;
  double a_below = 0;
  double b_below = 0;
  double gap = 0;
  double previous = 0;
  for (double value = 0;
       (value = std::min(a_cursor.next_value(), b_cursor.next_value())) < INFINITY;
       previous = value) {
    const double a_up_to = a_cursor.pass(value);
    const double b_up_to = b_cursor.pass(value);
    sums.area += gap * (value - previous);
    gap = std::abs(a_up_to * b_count - b_up_to * a_count);
    sums.widest_gap = std::max(sums.widest_gap, gap);

    const double tied = a_up_to - a_below + b_up_to - b_below;
    const double a_middle = (a_below + a_up_to) / 2;
    const double b_middle = (b_below + b_up_to) / 2;
    const double middle = a_middle + b_middle;
    const double lead = a_middle * b_count - b_middle * a_count;
    const double variance = middle * (count - middle) - count * tied / 4;
    if (variance > 0) sums.weighted_squares += tied * lead * lead / variance;
    sums.pairs_won_by_a += (a_up_to - a_below) * b_middle;
    sums.tie_cubes += tied * (tied * tied - 1);
    a_below = a_up_to;
    b_below = b_up_to;
  }
  sums.widest_gap /= a_count * b_count;
  sums.area /= a_count * b_count;
  return sums;
}

// Scholz and Stephens (1987), equations 4 and 7, for k = 2.
double standardized_anderson_darling(double weighted_squares, double a_count, double b_count) {
  const double n = a_count + b_count;
  const double inverses = 1 / a_count + 1 / b_count;
  const double h = harmonic_number(n - 1);
  const double g = harmonic_number_of_squares(n - 1) - 2 * h / n;
  const double cubic = 4 * g - 6 + (10 - 6 * g) * inverses;
  const double quadratic = 12 * g + 8 * h - 22 + (2 * g - 14 * h - 4) * inverses;
  const double linear = 36 * h + 4 + (2 * h - 6) * inverses;
  const double variance =
      (((cubic * n + quadratic) * n + linear) * n + 24) / ((n - 1) * (n - 2) * (n - 3));
  return (weighted_squares * inverses * (n - 1) / (n * n) - 1) / std::sqrt(variance);
}

// The exact distribution of Mann-Whitney's U. The coefficients of a Gaussian binomial count the
// orderings that give each U.
double exact_chance_of_u_up_to(size_t u, size_t fewer, size_t more) {
  std::vector<double> chances(u + 1);
  chances[0] = 1;
  for (size_t step = 1; step <= fewer; ++step) {
    for (size_t at = u; at >= more + step; --at) chances[at] -= chances[at - more - step];
    for (size_t at = step; at <= u; ++at) chances[at] += chances[at - step];
    for (double& chance : chances)
      chance *= static_cast<double>(step) / static_cast<double>(more + step);
  }
  return std::accumulate(chances.begin(), chances.end(), 0.0);
}

TestResult mann_whitney(const MergedSums& sums, size_t a_count, size_t b_count) {
  constexpr size_t kMostExact = 8;
  const auto pairs = static_cast<double>(a_count * b_count);
  const auto count = static_cast<double>(a_count + b_count);
  const double lesser = std::min(sums.pairs_won_by_a, pairs - sums.pairs_won_by_a);
  const auto [fewer, more] = std::minmax(a_count, b_count);
  if (fewer <= kMostExact && sums.tie_cubes == 0) {
    return {sums.pairs_won_by_a,
            std::min(1.0, 2 * exact_chance_of_u_up_to(std::lround(lesser), fewer, more))};
  }
  const double variance = pairs / 12 * (count + 1 - sums.tie_cubes / (count * (count - 1)));
  const double distance = pairs / 2 - lesser - 0.5;
  return {sums.pairs_won_by_a, distance > 0 ? std::erfc(distance / std::sqrt(2 * variance)) : 1};
}

// Bootstraps the Kolmogorov-Smirnov and Anderson-Darling statistics, on a grid of latencies that is
// dense in the tails.
class BlockBootstrap {
 public:
  BlockBootstrap(const Latencies& a, const Latencies& b) {
    const double span =
        std::min(9.0, std::log(std::min(a.effective_count(), b.effective_count()) + 1));
    std::vector<double> cuts;
    for (int step = -kCutsEachWay; step <= kCutsEachWay; ++step) {
      const double fraction = 1 / (1 + std::exp(-span * step / kCutsEachWay));
      cuts.insert(cuts.end(), {a.pooled().quantile(fraction), b.pooled().quantile(fraction)});
    }
    std::ranges::sort(cuts);
    double previous = 0;
    for (const double cut : cuts) {
      const double in_a = a.pooled().weight_up_to(cut) / a.pooled().total_weight();
      const double in_b = b.pooled().weight_up_to(cut) / b.pooled().total_weight();
      const double share = (in_a + in_b) / 2;
      if (share <= previous || share >= 1) continue;
      gaps_.push_back(in_a - in_b);
      weights_.push_back((share - previous) / (share * (1 - share)));
      errors_[0].push_back(share_error(a, cut));
      errors_[1].push_back(share_error(b, cut));
      previous = share;
    }
  }

  // For Kolmogorov-Smirnov, then Anderson-Darling.
  std::array<double, 2> p_values() {
    const std::array<double, 2> seen = statistics(gaps_);
    std::array<double, 2> reached = {1, 1};
    for (int draw = 0; draw < kBootstrapDraws; ++draw) {
      std::vector<double> gaps(gaps_.size());
      for (const std::vector<ShareError>& side : errors_) add_noise(side, gaps);
      const std::array<double, 2> drawn = statistics(gaps);
      for (size_t test = 0; test < seen.size(); ++test)
        reached[test] += drawn[test] >= seen[test] ? 1 : 0;
    }
    return {reached[0] / (kBootstrapDraws + 1), reached[1] / (kBootstrapDraws + 1)};
  }

 private:
  std::array<double, 2> statistics(const std::vector<double>& gaps) const {
    std::array<double, 2> both{};
    for (size_t cut = 0; cut < gaps.size(); ++cut) {
      both[0] = std::max(both[0], std::abs(gaps[cut]));
      both[1] += weights_[cut] * gaps[cut] * gaps[cut];
    }
    return both;
  }

  // The multipliers share one chi-squared divisor, as in Student's t, since the blocks are few.
  void add_noise(const std::vector<ShareError>& side, std::vector<double>& gaps) {
    if (side.empty()) return;
    const double freedom = side[side.size() / 2].freedom;
    const double scale = std::sqrt(freedom / std::chi_squared_distribution(freedom)(random_));
    std::vector<double> multipliers(side.front().residuals.size());
    for (double& multiplier : multipliers) multiplier = scale * normal_(random_);
    for (size_t cut = 0; cut < gaps.size(); ++cut) {
      gaps[cut] += std::inner_product(multipliers.begin(), multipliers.end(),
                                      side[cut].residuals.begin(), 0.0);
    }
  }

  std::vector<double> gaps_;
  std::vector<double> weights_;
  std::array<std::vector<ShareError>, 2> errors_;
  std::mt19937_64 random_;  // with its default seed, so that a diff always prints the same
  std::normal_distribution<> normal_;
};

}  // namespace

std::optional<ShapeTests> test_shapes(const Latencies& a, const Latencies& b) {
  const auto is_means = [](const Latencies& side) { return side.kind() == ValueKind::kBatchMeans; };
  if (std::min(a.count(), b.count()) == 0 || a.count() + b.count() < 3 || a.is_coarse() ||
      b.is_coarse() || is_means(a) != is_means(b)) {
    return std::nullopt;
  }
  const MergedSums sums = merge_sides(a, b);
  ShapeTests tests{.kolmogorov_smirnov = {sums.widest_gap}, .wasserstein_ns = sums.area};
  const bool has_one_value =
      sums.widest_gap == 0 && a.pooled().quantile(0) == a.pooled().quantile(1);
  if (a.count() + b.count() > 3 && !has_one_value && !is_means(a)) {
    tests.anderson_darling = {standardized_anderson_darling(
        sums.weighted_squares, static_cast<double>(a.count()), static_cast<double>(b.count()))};
  }
  if (a.has_a_value_per_run() && b.has_a_value_per_run()) {
    tests.mann_whitney = mann_whitney(sums, a.count(), b.count());
  } else if (a.blocks().size() > 1 && b.blocks().size() > 1) {
    const std::array<double, 2> p_values = BlockBootstrap(a, b).p_values();
    tests.kolmogorov_smirnov.p_value = p_values[0];
    if (tests.anderson_darling) tests.anderson_darling->p_value = p_values[1];
  }
  return tests;
}

}  // namespace microflow
