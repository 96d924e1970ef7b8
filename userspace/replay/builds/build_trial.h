// Runs one function's calls in two builds, which are loaded alike, and times them in pairs.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <list>

#include "binary/compare/build_check.h"
#include "model/results/replay_result.h"
#include "replay/builds/build_comparison.h"
#include "replay/scenarios/options.h"
#include "replay/scenarios/space_replay.h"

namespace microflow {

// The files of --baseline and --binary. The first is null for the recorded build.
using BuildFiles = std::array<std::shared_ptr<const Object>, 2>;

BuildFiles open_builds(const std::string& baseline, const std::string& binary);

class BuildTrial {
 public:
  // The measurements of the baseline and of the new build. They refer to the subjects of
  // `originals`.
  using Pairs = std::array<std::vector<Measurement>, 2>;

  // `originals` have been checked. Fails, with the reason, if a build cannot run on their memory.
  BuildTrial(const BuildFiles& files, const Function& function, RecordedObjects& objects,
             Recording& recording, const std::list<SpaceReplay>& originals,
             const ReplayOptions& options);

  const std::vector<std::string>& warnings() const { return warnings_; }
  // `on_call` is called up to five times for each call. Fails if no call's memory can be converted
  // to the new build's layout.
  void check_and_trace(const std::vector<CacheRule>& rules, const std::function<void()>& on_call);

  // -1 if converted data takes far fewer cache lines than before, 1 if far more, and otherwise 0.
  int change_of_footprint() const { return change_of_footprint_; }

  // Call this once the originals have been traced and fitted, and before any run.
  void relate_footprints();

  // One run, in fresh processes and with another code alignment. Gives pairs for each experiment.
  std::vector<Pairs> run(int number, const std::vector<Experiment>& experiments, Recipes recipes,
                         const std::function<void(const TimingSession&)>& on_session);

  // The calls of the first address space, in the baseline (0) or the new build (1).
  SpaceReplay& side(size_t side) { return spaces_.front().sides.at(side); }

  // Why the call was not timed in both builds, if it was not.
  std::optional<Verdict> obstacle_for(const Subject& original) const;
  BuildResult result(std::optional<double> tail_ns) const;

 private:
  struct CallPair {
    const Subject* original = nullptr;
    std::array<Subject, 2> sides;

    bool timeable() const { return sides[0].timeable() && sides[1].timeable(); }
  };

  struct Space {
    RecordedLibraries libraries;
    std::vector<CallPair*> calls;
    std::deque<SpaceReplay> sides;
    std::unique_ptr<LayoutConverter> converter;
  };

  void load(size_t side, const BuildFiles& files, RecordedObjects& objects, Recording& recording,
            const StatedValues& values);
  std::string refusal() const;
  std::optional<ConvertedLayouts> converted_layouts() const;
  static void time_pairs(Space& space, const Experiment& experiment, std::mt19937_64& random,
                         Pairs& pairs);

  bool has_own_baseline_;
  std::string binary_;
  BuildComparison comparison_;
  const Function& function_;
  BuildCheck new_build_;
  int change_of_footprint_ = 0;
  std::deque<LinkMap> maps_;
  std::deque<BuildMatch> matches_;  // the new build's, then the baseline's
  std::map<RowId, CallPair> calls_;
  std::deque<Space> spaces_;
  std::vector<std::string> warnings_;
};

}  // namespace microflow
