// Detects the holes that taking a snapshot leaves in an Intel PT trace.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "paths/tree/branch.h"

namespace microflow {

// A period during which perf had switched Intel PT off to copy its ring buffers.
struct Blackout {
  int64_t from_ns = 0;
  int64_t to_ns = 0;
};

// Returns whether the thread may have run untraced between its previous branch and this one. The
// trace alone cannot tell, because in it a blackout looks like time spent in the kernel.
inline bool follows_blackout(const Branch& branch, int64_t previous_ns,
                             std::span<const Blackout> blackouts) {
  return branch.kind == BranchKind::kResume &&
         std::ranges::any_of(blackouts, [&](const Blackout& each) {
           return previous_ns < each.to_ns && each.from_ns < branch.time;
         });
}

}  // namespace microflow
