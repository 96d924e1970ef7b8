// Charges each modelled cycle to the instructions that commit in it or hold up commit, as in TIP
// (Gottschall, Eeckhout and Jahre, MICRO 2021). A step is one execution of an instruction, and the
// window is the reorder buffer.
#pragma once

#include <array>
#include <vector>

#include "explain/core/timeline.h"
#include "model/results/replay_result.h"

namespace microflow {

enum class CommitState : uint8_t {
  kComputing,  // the cycle is split among the steps that commit in it
  kStalled,    // charged to the oldest step in the window
  kFlushed,    // the window is empty, charged to the mispredicted branch
  kDrained,    // the window is empty, charged to the next step to arrive
};
inline constexpr std::array kCommitStateNames = {"computing", "stalled", "flushed", "drained"};

// Time in fixed-point fractions of a cycle. kPartsPerCycle is divisible by every number up to
// kMostCommitsPerCycle, so steps that commit together share a cycle with no rounding.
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

// Classifies every dispatch slot as in Intel's top-down method. The shares add up to 1.
TopDown modelled_top_down(const DecodedCall& call, const Timeline& timeline,
                          const CoreParameters& core);

}  // namespace microflow
