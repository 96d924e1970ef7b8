// Adds up the modelled cycles by call stack, inlined frames included, for flame graphs.
#pragma once

#include <map>
#include <vector>

#include "explain/analysis/studied_call.h"

namespace microflow {

class CallStacks {
 public:
  void add(const StudiedCall& call);
  // The last frame of each stack is the source line, where that is known.
  std::vector<FoldedStack> folded(const ExplainResult& result) const;

 private:
  // The number of a call stack, and an instruction that ran on that stack.
  using CallSite = std::pair<uint32_t, CodeIndex>;

  std::vector<CallSite> callers_ = {{}};  // the call site that opened each stack; stack 0 is empty
  std::map<CallSite, uint32_t> stacks_;   // the number of the stack that each call site opens
  std::map<CallSite, double> cycles_;
};

}  // namespace microflow
