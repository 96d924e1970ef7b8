// Finds a call's loops from its trace alone, with no help from the compiler.
//
// The method keeps the path of instructions that led to the current one. When an instruction that
// is already on that path runs again, it is a loop header, and the path since its previous
// execution belongs to the loop's body.
#pragma once

#include <vector>

#include "explain/core/decoded_call.h"

namespace microflow {

// The innermost loop around a step. A callee's steps are in its caller's loop.
struct LoopPosition {
  InstructionIndex start = 0;
  uint32_t iteration = 0;  // from 1, each time the loop is entered; 0 outside any loop
};

// Returns one position for each step of the call.
std::vector<LoopPosition> find_loop_positions(const DecodedCall& call);

}  // namespace microflow
