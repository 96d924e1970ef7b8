// Runs one function's calls in two builds, which are loaded alike, and times them in pairs.
#pragma once

#include <array>
#include <deque>
#include <functional>

#include "recording/replay_result.h"
#include "replay/space_replay.h"

namespace microflow {

// The files of --baseline and --binary. The first is null for the recorded build.
using BuildFiles = std::array<std::shared_ptr<const Object>, 2>;

BuildFiles open_builds(const std::string& baseline, const std::string& binary);

class BuildTrial {
 public:
  // For the baseline and the new build. They name the subjects of `originals`.
  using Pairs = std::array<std::vector<Measurement>, 2>;

  // `originals` have been checked. Fails, with the reason, if a build cannot run on their memory.
  BuildTrial(const BuildFiles& files, const Function& function, RecordedObjects& objects,
             Recording& recording, const std::deque<SpaceReplay>& originals);

  const std::vector<std::string>& warnings() const { return warnings_; }
  // `on_call` is called four times for each.
  void check_and_trace(const std::vector<CacheRule>& rules, const std::function<void()>& on_call);

  // One run, in fresh processes and with another code alignment. Gives pairs for each experiment.
  std::vector<Pairs> run(int number, const std::vector<Experiment>& experiments, Recipes recipes,
                         const std::function<void(const TimingSession&)>& on_session);

  // Why the two builds were not both timed on it, if they were not.
  std::optional<Verdict> obstacle_for(const Subject& original) const;
  BuildResult result(std::optional<double> tail_ns) const;

 private:
  struct Twins {
    const Subject* original = nullptr;
    std::array<Subject, 2> sides;

    bool timeable() const { return sides[0].timeable() && sides[1].timeable(); }
  };

  struct Space {
    RecordedLibraries libraries;
    std::vector<Twins*> calls;
    std::deque<SpaceReplay> sides;
  };

  static void time_pairs(Space& space, const Experiment& experiment, std::mt19937_64& random,
                         Pairs& pairs);

  bool has_own_baseline_;
  std::deque<LinkMap> maps_;
  std::deque<BuildMatch> matches_;
  std::map<RowId, Twins> calls_;
  std::deque<Space> spaces_;
  std::vector<std::string> warnings_;
};

}  // namespace microflow
