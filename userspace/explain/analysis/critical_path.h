// Follows the edges that arrived last, backwards.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "mfir/timeline.h"

namespace microflow {

// From the last commit back to the start. Their cycles add up to Timeline::cycles().
void for_each_critical_edge(const Timeline& timeline,
                            const std::function<void(const WaitEdge&)>& visit);

// The edges of one type that have one instruction as their culprit.
struct PathShare {
  InstructionIndex instruction = 0;
  Wait wait = Wait::kPipeline;
  uint64_t cycles = 0;
  uint64_t edges = 0;
  WaitEdge longest;
};

struct CriticalPath {
  std::array<uint64_t, kWaitCount> cycles_by_wait{};
  std::vector<PathShare> shares;  // the largest first; none without cycles
};

CriticalPath critical_path(const DecodedCall& call, const Timeline& timeline);

struct StallWalk {
  std::vector<WaitEdge> edges;  // the latest first
  PathShare root;               // the largest share of them
};

// Why `step` committed no sooner, back to when it entered the window or began to hold up commit.
// For a mispredicted branch, the walk starts where the right path does.
StallWalk walk_to_root(const DecodedCall& call, const Timeline& timeline, StepIndex step);

}  // namespace microflow
