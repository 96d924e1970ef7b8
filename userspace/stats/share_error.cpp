#include "stats/share_error.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace microflow {
namespace {

// The cap on the correlation between neighbouring blocks. A linear trend over twenty blocks gives
// about this much.
constexpr double kMostCorrelation = 0.85;

double correlation_of_neighbours(const std::vector<double>& residuals) {
  const double squares =
      std::inner_product(residuals.begin(), residuals.end(), residuals.begin(), 0.0);
  const double products =
      std::inner_product(residuals.begin() + 1, residuals.end(), residuals.begin(), 0.0);
  return squares > 0 ? std::clamp(products / squares, 0.0, kMostCorrelation) : 0;
}

}  // namespace

double ShareError::deviation() const {
  return std::sqrt(std::inner_product(residuals.begin(), residuals.end(), residuals.begin(), 0.0));
}

ShareError share_error(const Latencies& latencies, double ns, Ties ties) {
  const std::vector<Latencies::Block>& blocks = latencies.blocks();
  ShareError error;
  if (blocks.size() < 2) return error;
  std::vector<double>& residuals = error.residuals;
  for (const Latencies::Block& block : blocks) {
    residuals.push_back(ties == Ties::kIncluded ? block.values.weight_up_to(ns)
                                                : block.values.weight_below(ns));
  }
  const double total = latencies.pooled().total_weight();
  const double share = std::accumulate(residuals.begin(), residuals.end(), 0.0) / total;
  for (size_t index = 0; index < blocks.size(); ++index)
    residuals[index] = (residuals[index] - share * blocks[index].values.total_weight()) / total;

  // Dependence that lasts longer than a block shows as correlation between neighbouring blocks.
  // Assume that it decays as in an AR(1) process.
  const double correlation =
      latencies.block_kind() == Latencies::Blocks::kTime ? correlation_of_neighbours(residuals) : 0;
  const auto count = static_cast<double>(blocks.size());
  const double scale = std::sqrt(count / (count - 1) * (1 + correlation) / (1 - correlation));
  for (double& residual : residuals) residual *= scale;
  const double squared = correlation * correlation;
  error.freedom = std::max(1.0, (count - 1) * (1 - squared) / (1 + squared));
  return error;
}

}  // namespace microflow
