// Finds a call's loops in its trace, with no help from the compiler. An instruction that runs again
// while it is still on the path that led there starts a loop, and that stretch of path is its body.
#pragma once

#include <vector>

#include "mfir/decoded_call.h"

namespace microflow {

// The innermost loop around a step. A callee's steps are in its caller's loop.
struct LoopPosition {
  InstructionIndex start = 0;
  uint32_t iteration = 0;  // from 1, each time the loop is entered; 0 outside any loop
};

// One for each step.
std::vector<LoopPosition> find_loop_positions(const DecodedCall& call);

}  // namespace microflow
