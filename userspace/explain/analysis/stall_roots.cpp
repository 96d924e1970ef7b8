#include "explain/analysis/stall_roots.h"

#include <algorithm>
#include <random>

#include "explain/analysis/critical_path.h"

namespace microflow {
namespace {

// A walk can be as long as the window, so a call with more steps than this has only a random sample
// of its stalls walked.
constexpr double kWalkedSteps = 100'000;
constexpr size_t kMostStalls = 10;
constexpr double kLeastStallShare = 0.005;

}  // namespace

void StallRoots::add(const StudiedCall& call) {
  const size_t steps = call.timeline.steps.size();
  const double walked_share = std::min(1.0, kWalkedSteps / static_cast<double>(steps));
  std::bernoulli_distribution is_walked(walked_share);
  std::minstd_rand random;
  for (StepIndex step = 0; step < steps; ++step) {
    const double cycles = split_of(time_charged_to(call.timeline, step)).waiting();
    if (cycles == 0 || !is_walked(random)) continue;
    const PathShare root = walk_to_root(call.decoded, call.timeline, step).root;
    if (root.cycles == 0) continue;
    Tally& tally = roots_[call.code_at(step)][{call.sampled.sites[root.instruction].code, root.wait,
                                               call.resource_of(root.longest)}];
    tally.cycles += call.sampled.weight * cycles / walked_share;
    if (cycles <= tally.longest) continue;
    tally.longest = cycles;
    tally.iterations_earlier = call.iterations_between(root.longest.culprit(), step);
  }
}

std::vector<RootedStall> StallRoots::largest(const ExplainResult& result) const {
  std::vector<RootedStall> stalls;
  for (const auto& [instruction, roots] : roots_) {
    const double cycles = result.instructions[instruction].cycles.waiting();
    if (cycles < kLeastStallShare * result.cycles.total()) continue;
    double walked = 0;
    for (const auto& [root, tally] : roots) walked += tally.cycles;
    const auto& [root, tally] =
        *std::ranges::max_element(roots, {}, [](const auto& each) { return each.second.cycles; });
    const auto& [culprit, wait, resource] = root;
    stalls.push_back({instruction, cycles, culprit, name_of(wait), kind_of(wait), resource,
                      tally.cycles / walked, tally.iterations_earlier});
  }
  std::ranges::stable_sort(stalls, std::greater(), &RootedStall::cycles);
  stalls.resize(std::min(stalls.size(), kMostStalls));
  return stalls;
}

}  // namespace microflow
