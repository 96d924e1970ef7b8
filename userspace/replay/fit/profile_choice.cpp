#include "replay/fit/profile_choice.h"

#include <algorithm>
#include <cmath>

namespace microflow {
namespace {

// Drops the finalists whose profiles are clearly further from production's than another's, and puts
// the nearest first.
void rank_by_profile(std::vector<FitCandidate>& finalists) {
  constexpr double kProfileSlack = 0.04;
  const auto excess = [](const FitCandidate& each) {
    return each.fit.profile ? each.fit.profile->excess() : HUGE_VAL;
  };
  std::ranges::stable_sort(finalists, {}, excess);
  const std::optional<ProfileMatch> best = finalists.front().fit.profile;
  if (!best) return;
  // Where even the best is wrong, the evidence against the others is weaker.
  const double slack = (kProfileSlack + 2 * best->spread) * (best->is_good() ? 1 : 2);
  // A state that could not be sampled is not ruled out.
  std::erase_if(finalists, [&](const FitCandidate& each) {
    return each.fit.profile && excess(each) > best->excess() + slack;
  });
}

}  // namespace

std::vector<FitResult::Candidate> choose_by_profile(std::vector<FitCandidate>& finalists,
                                                    std::vector<FitCandidate> outsiders,
                                                    const Trials& trials) {
  std::vector<FitResult::Candidate> tried;
  const auto sample = [&](FitCandidate& each) {
    trials.done(0.5 + static_cast<double>(tried.size()) / (2 * kFamilyNames.size() + 2));
    if (trials.sample) each.fit.profile = trials.sample(each.fit);
    tried.push_back({each.fit.name, each.error, each.fit.profile});
  };
  const auto has_profile = [](const FitCandidate& each) {
    return each.fit.profile && each.fit.profile->is_good();
  };
  std::ranges::for_each(finalists, sample);
  // The right kind of state on a machine of another speed says more about a new build than the
  // wrong kind at the right speed.
  if (trials.sample && std::ranges::none_of(finalists, has_profile)) {
    std::ranges::sort(outsiders, {}, &FitCandidate::error);
    for (FitCandidate& outsider : outsiders) {
      sample(outsider);
      if (has_profile(outsider)) finalists.push_back(outsider);
    }
  }
  rank_by_profile(finalists);
  // The less that a state does to the machine, the less it can get wrong. So recorded order is the
  // answer wherever the evidence allows it, and otherwise a state that only flushes lines.
  const auto put_first = [&](auto is_preferred) {
    std::stable_partition(finalists.begin(), finalists.end(), [&](const FitCandidate& each) {
      return is_preferred(each) && (!each.fit.profile || has_profile(each));
    });
  };
  put_first([](const FitCandidate& each) {
    return !each.fit.keeps_order && each.fit.states.front().only_flushes;
  });
  put_first(
      [](const FitCandidate& each) { return each.fit.keeps_order && each.error <= kGoodError; });
  return tried;
}

}  // namespace microflow
