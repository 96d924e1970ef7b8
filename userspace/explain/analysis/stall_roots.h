// Finds the root cause of each instruction's stalls. It walks back from every step that holds up
// commit (see walk_to_root), and tallies the instructions and waits that the walks blame.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "explain/analysis/studied_call.h"

namespace microflow {

class StallRoots {
 public:
  void add(const StudiedCall& call);
  // Returns the instructions that hold up commit longest, each with its main root, longest first.
  std::vector<RootedStall> largest(const ExplainResult& result) const;

 private:
  struct Tally {
    double cycles = 0;
    double longest = 0;
    std::optional<int64_t> iterations_earlier;
  };
  // The instruction at the root, the type of its wait, and the resource involved.
  using Root = std::tuple<CodeIndex, Wait, std::string>;

  std::map<CodeIndex, std::map<Root, Tally>> roots_;
};

}  // namespace microflow
