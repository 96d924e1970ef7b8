// Decides from a function's types which values of a call are inputs.
//
// Numbers are inputs, both in the arguments and in memory reached through up to
// kMostPointersFollowed pointers. Pointers are not inputs: a recorded call keeps its own, and a
// synthetic call gets a new buffer for each. Without type information, a register is treated as a
// number until the function is seen to use it as an address.
#pragma once

#include <map>

#include "explore/inputs/seed.h"
#include "explore/inputs/symbol_map.h"

namespace microflow {

inline constexpr int kMostPointersFollowed = 3;
inline constexpr size_t kMostVariables = 8192;
inline constexpr uint64_t kMostElements = 4096;

struct InputPlan {
  Signature types;  // the function's, and those of the globals
  std::vector<Global> globals;
  // The number of elements behind each pointer, by name. The key "" gives the default.
  std::map<std::string, uint64_t> element_counts = {{"", 64}};
  std::set<std::string> untyped_pointers;
};

// `call` must include its pages. The pointers named in `nulls` are set to null.
Seed plan_seed(const InputPlan& plan, Call call, std::set<std::string> nulls, Program& program,
               SymbolMap& symbols, Terms& terms);

}  // namespace microflow
