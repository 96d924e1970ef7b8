// Finds live captures whose replay cannot be doing the work that production's call did.
//
// A function that fills a cache, or empties a queue, has already done so when its memory is read.
// Its replay then takes a short path, writes nothing, and returns the right value. Only the time
// shows it: production took far longer than that path could take even with everything cold. An
// interrupt does the same to any one call, so it counts only if too many calls are like that.
#pragma once

#include <span>
#include <vector>

#include "model/model.h"

namespace microflow {

// What the check of a call found it to do.
struct ReplayedWork {
  uint64_t instruction_count = 0;
  double warm_ns = 0;  // measured
  double miss_ns = 0;  // modelled: what cold caches, TLBs and predictors could add to that
};

struct WorkEvidence {
  ReplayedWork replayed;
  double production_ns = 0;
  double uncertainty_ns = 0;  // of production's time
};

// Returns the indexes of the calls that did other work in production. All of `calls` must be of one
// function.
std::vector<size_t> find_other_work(std::span<const WorkEvidence> calls);
Verdict other_work_verdict();

}  // namespace microflow
