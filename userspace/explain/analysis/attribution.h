// Charges each cycle to the instructions whose latency the core shows at commit, as in TIP
// (Gottschall, Eeckhout and Jahre, MICRO 2021).
#pragma once

#include <array>
#include <vector>

#include "mfir/timeline.h"
#include "recording/replay_result.h"

namespace microflow {

enum class CommitState : uint8_t {
  kComputing,  // split among the steps that commit
  kStalled,    // the step at the head of the window
  kFlushed,    // the window is empty because of this branch
  kDrained,    // the window is empty, and this step is the first to arrive
};
inline constexpr std::array kCommitStateNames = {"computing", "stalled", "flushed", "drained"};

// Time in parts of a cycle, which up to kMostCommitsPerCycle steps can share with nothing left
// over.
struct ChargedTime {
  static constexpr uint64_t kPartsPerCycle = 720720;

  std::array<uint64_t, kCommitStateNames.size()> parts{};

  uint64_t total_parts() const;
  double cycles() const;
  double cycles(CommitState state) const;
  ChargedTime& operator+=(const ChargedTime& other);
};

ChargedTime time_charged_to(const Timeline& timeline, StepIndex step);

struct Attribution {
  std::vector<ChargedTime> instructions;  // by InstructionIndex
  std::vector<uint64_t> executions;       // likewise
  ChargedTime total;                      // exactly Timeline::cycles()
};

Attribution attribute(const DecodedCall& call, const Timeline& timeline);

// By what became of each dispatch slot. The shares add up to 1.
TopDown modelled_top_down(const DecodedCall& call, const Timeline& timeline,
                          const CoreParameters& core);

}  // namespace microflow
