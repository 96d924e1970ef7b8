// Walks back from the steps that hold up commit, and finds where the walks of each instruction end.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "mfir/studied_call.h"

namespace microflow {

class StallRoots {
 public:
  void add(const StudiedCall& call);
  // Of the instructions that hold up commit longest, the longest first.
  std::vector<RootedStall> largest(const ExplainResult& result) const;

 private:
  struct Tally {
    double cycles = 0;
    double longest = 0;
    std::optional<int64_t> iterations_earlier;
  };
  // The root, its wait and its resource.
  using Root = std::tuple<CodeIndex, Wait, std::string>;

  std::map<CodeIndex, std::map<Root, Tally>> roots_;
};

}  // namespace microflow
