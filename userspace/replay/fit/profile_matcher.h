// Compares where a replay's time falls with where production's did.
#pragma once

#include <map>
#include <optional>

#include "model/profile.h"
#include "model/results/replay_result.h"
#include "replay/scenarios/space_replay.h"

namespace microflow {

// Production's timer samples, at their addresses in one process.
struct AddressedSamples {
  std::map<Address, uint64_t> counts;
  bool is_unprobed = false;
};

AddressedSamples samples_in(const std::vector<Mapping>& mappings, const Profile& production);

class ProfileMatcher {
 public:
  static constexpr uint64_t kLeastSamples = 40;

  // The space must have traced its calls.
  ProfileMatcher(const Profile& production, SpaceReplay& space);

  // Whether production has enough samples.
  bool is_usable() const { return sample_count_ >= kLeastSamples; }
  // Gives each line of the space's calls its share of production's samples: see Line::stall.
  void mark_stalls() const;
  // Samples the experiment for up to a second, in the space's current run. Nothing if that gives
  // too few samples.
  std::optional<ProfileMatch> match(Experiment experiment);

 private:
  SpaceReplay& space_;
  std::map<Address, uint64_t> samples_;
  std::map<Address, uint64_t> load_cycles_;  // empty unless there are enough samples of slow loads
  uint64_t sample_count_ = 0;
  uint64_t unreplayed_count_ = 0;  // in code that no replayed call runs
  bool is_unprobed_ = false;
};

}  // namespace microflow
