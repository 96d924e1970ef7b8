#include "replay/fit/state_families.h"

#include <algorithm>

namespace microflow {
namespace {

double ramp(double value, double from, double to) {
  return std::clamp((value - from) / (to - from), 0.0, 1.0);
}

Residency gradually(double coldness) {
  return {{ramp(coldness, 0, 0.25), ramp(coldness, 0.125, 0.625), ramp(coldness, 0.375, 1)}};
}

}  // namespace

Conditions state_of(Family family, double coldness) {
  Conditions state{.branches = Branches::kRecordedOrder, .evicts_rare_lines = true};
  if (family <= Family::kProfiledData) {
    state.only_flushes = true;
    state.follows_profile = family == Family::kProfiledData;
    state.data.beyond.fill(ramp(coldness, 0, 0.75));
    state.cold_page_table_share = ramp(coldness, 0.75, 1);
  }
  if (family == Family::kData || family == Family::kEverything) state.data = gradually(coldness);
  if (family == Family::kMemoryAndTlb) state.data.beyond.fill(coldness);
  if (family == Family::kMemoryAndTlb || family == Family::kEverything) {
    state.cold_tlb_share = ramp(coldness, 0, 0.5);
    state.cold_page_table_share = ramp(coldness, 0.5, 1);
  }
  if (family >= Family::kCode) state.code = gradually(coldness);
  if (family == Family::kBranches) state.cold_branch_share = coldness;
  if (family >= Family::kFrontEnd) state.cold_branch_share = ramp(coldness, 0, 0.75);
  return state;
}

Conditions mean_state(const Fit& fit) {
  Conditions mean{.branches = Branches::kRecordedOrder, .evicts_rare_lines = true};
  for (size_t index = 0; index < fit.states.size(); ++index) {
    const Conditions& state = fit.states[index];
    const double weight = fit.weights[index];
    for (size_t level = 0; level < mean.data.beyond.size(); ++level) {
      mean.data.beyond.at(level) += weight * state.data.beyond.at(level);
      mean.code.beyond.at(level) += weight * state.code.beyond.at(level);
    }
    mean.cold_tlb_share += weight * state.cold_tlb_share;
    mean.cold_page_table_share += weight * state.cold_page_table_share;
    mean.cold_branch_share += weight * state.cold_branch_share;
  }
  return mean;
}

std::vector<FitResult::Aspect> aspects_of(const Fit& fit) {
  const Conditions mean = mean_state(fit);
  std::vector<FitResult::Aspect> aspects = {
      {"data_beyond_l1", "data lines beyond L1", mean.data.beyond[0]},
      {"data_beyond_l2", "data lines beyond L2", mean.data.beyond[1]},
      {"data_in_dram", "data lines in DRAM", mean.data.beyond[2]},
      {"code_beyond_l1", "code lines beyond L1", mean.code.beyond[0]},
      {"code_beyond_l2", "code lines beyond L2", mean.code.beyond[1]},
      {"cold_tlb", "calls with a cold TLB", mean.cold_tlb_share},
      {"cold_page_tables", "cold page tables", mean.cold_page_table_share},
      {"cold_branches", "calls with cold branches", mean.cold_branch_share}};
  for (FitResult::Aspect& aspect : aspects) aspect.least = aspect.most = aspect.chosen;
  return aspects;
}

}  // namespace microflow
