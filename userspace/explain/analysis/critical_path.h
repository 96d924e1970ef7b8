// Finds the critical path of a modelled call. Each stage of each step records the edge that arrived
// last, so the path is found by following those edges backwards.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "explain/core/timeline.h"

namespace microflow {

// Visits the edges from the last commit back to the start of the call. Their cycles add up to
// Timeline::cycles().
void for_each_critical_edge(const Timeline& timeline,
                            const std::function<void(const WaitEdge&)>& visit);

// The sum of the edges that have the same type and the same instruction as their culprit.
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

// Finds why `step` did not commit sooner. The walk goes back until the step entered the window or
// the previous step committed, whichever was earlier. For a mispredicted branch, it starts at the
// fetch of the correct path.
StallWalk walk_to_root(const DecodedCall& call, const Timeline& timeline, StepIndex step);

}  // namespace microflow
