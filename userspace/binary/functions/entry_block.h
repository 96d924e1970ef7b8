// Chooses where to put the probe at a function's entry.
//
// The kernel emulates a few kinds of probed instruction and single-steps all others. A single step
// costs several times as much, and it happens after the BPF program has read the clock, so it would
// count as latency. If a few cheap instructions lead to one that the kernel emulates, the clock
// starts there instead. The skipped instructions are not timed, and they may overwrite arguments,
// so each candidate point records which registers have changed since the entry.
#pragma once

#include <cstdint>
#include <vector>

#include "binary/functions/function_exits.h"

namespace microflow {

// An instruction that runs exactly once per call and can carry a probe.
struct EntryPoint {
  Instruction instruction;
  uint32_t instructions_before = 0;
  int64_t stack_growth = 0;  // how far rsp has moved down since the entry
  RegisterMask overwritten = 0;
  RegisterMask lost_inputs = 0;  // overwritten after the function had read them
  VectorMask overwritten_vectors = 0;
  VectorMask lost_vector_inputs = 0;
  RegisterMask inputs = 0;  // read before they were overwritten
  VectorMask vector_inputs = 0;

  // Takes in the effects of `instruction`, which lowers rsp by `growth`.
  void pass(int64_t growth);
};

// Returns the candidate points in order of execution. If the kernel emulates one of them, it is the
// last, and it is the best place to start the clock. The result is never empty.
std::vector<EntryPoint> find_entry_points(const Object& object, uint64_t entry,
                                          const FunctionExits& exits);

}  // namespace microflow
