// Where to probe a function's entry.
//
// A single step costs several times an emulated instruction, and it falls after the BPF program
// has read the clock, so it would be timed. If a few cheap instructions lead to an emulated one,
// the clock starts there instead. Those few go untimed, and they may overwrite arguments, so each
// point says what is left of the entry state.
#pragma once

#include <cstdint>
#include <vector>

#include "binary/function_exits.h"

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
};

// In order of execution, ending with the best place to start the clock if one is emulated.
// Never empty.
std::vector<EntryPoint> find_entry_points(const Object& object, uint64_t entry,
                                          const FunctionExits& exits);

}  // namespace microflow
