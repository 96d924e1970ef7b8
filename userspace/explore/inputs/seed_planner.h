// Decides what the inputs of a call are, from its types.
//
// Numbers are inputs, in the arguments and as far behind them as kMostPointersFollowed. Pointers
// are not: a recorded call keeps its own, and any other gets a buffer for each. Without types, a
// register is a number until the function is seen to use it as an address.
#pragma once

#include <map>

#include "explore/seed.h"
#include "explore/symbol_map.h"

namespace microflow {

inline constexpr int kMostPointersFollowed = 3;
inline constexpr size_t kMostVariables = 8192;
inline constexpr uint64_t kMostElements = 4096;

struct InputPlan {
  Signature types;  // the function's, and those of the globals
  std::vector<Global> globals;
  // Behind each pointer, by its name; under "" for all others.
  std::map<std::string, uint64_t> element_counts = {{"", 64}};
  std::set<std::string> untyped_pointers;
};

// `call` has its pages. The pointers that `nulls` names become null.
Seed plan_seed(const InputPlan& plan, Call call, std::set<std::string> nulls, Program& program,
               SymbolMap& symbols, Terms& terms);

}  // namespace microflow
