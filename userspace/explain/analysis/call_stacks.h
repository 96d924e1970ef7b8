// The calls' cycles by call stack, inlined frames included.
#pragma once

#include <map>
#include <vector>

#include "mfir/studied_call.h"

namespace microflow {

class CallStacks {
 public:
  void add(const StudiedCall& call);
  // The last frame of each is the line.
  std::vector<FoldedStack> folded(const ExplainResult& result) const;

 private:
  // An instruction, in the stack with that number.
  using Site = std::pair<uint32_t, CodeIndex>;

  std::vector<Site> callers_ = {{}};  // for each stack; the first is the empty one
  std::map<Site, uint32_t> stacks_;   // that each call leads to
  std::map<Site, double> cycles_;
};

}  // namespace microflow
