// Runs each call in the baseline and in the new build, and names every way in which they differ.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "model/results/replay_result.h"
#include "replay/builds/effect_comparison.h"
#include "replay/builds/memory_names.h"
#include "replay/layouts/layout_converter.h"

namespace microflow {

// For one function. The baseline is side 0, and the new build side 1.
class BuildComparison {
 public:
  // `ignored` has the names given with --ignore-writes.
  BuildComparison(const Function& function, std::vector<std::string> ignored)
      : function_(function), ignored_(std::move(ignored)) {}

  // Compares the calls of one address space, which have passed their checks in both builds. Gives
  // each call of the new build its verdict: diverged if it differs, unchecked if that is in doubt.
  // `converter` is null unless the new build's data is laid out differently.
  void compare(std::deque<SpaceReplay>& sides, const std::vector<std::array<Subject*, 2>>& calls,
               LayoutConverter* converter, const std::function<void()>& on_call);

  // `entry` is the function's address in the new build.
  ComparedEffects result(const LinkMap& baseline, const LinkMap& changed, uint64_t entry) const;

 private:
  struct Side;
  using Finding = ComparedEffects::Difference;

  void compare_call(std::array<Side, 2>& sides, const std::array<Subject*, 2>& call);
  std::vector<Finding> find_differences(const std::array<Side*, 2>& sides,
                                        const std::array<const BuildEffects*, 2>& effects,
                                        const Subject& call, EffectComparison& comparison) const;
  bool is_ignored(const std::string& name) const;

  const Function& function_;
  std::vector<std::string> ignored_;
  ComparedEffects compared_;
  std::vector<std::pair<Subject*, std::vector<Finding>>> differing_;
  std::set<std::string> unstable_;         // names whose values change from run to run
  std::map<uint64_t, uint64_t> code_run_;  // in the new build's file: the starts and ends of blocks
};

}  // namespace microflow
