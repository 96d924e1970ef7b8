// Moves production's timer samples back to the instructions whose time caused them.
//
// An interrupt waits for the oldest instruction to commit, so its sample names a later one: mostly
// the next, and sometimes one of those that commit with it. The model knows which steps come before
// each instruction and how long each holds up commit. The samples at an instruction are shared
// among those steps in proportion to how often each would send a sample there.
#pragma once

#include <map>

#include "explain/analysis/studied_call.h"
#include "replay/fit/profile_matcher.h"

namespace microflow {

class SampleCorrection {
 public:
  void add(const StudiedCall& call);
  // Gives the result's instructions and lines their samples, if production has enough.
  void apply(const AddressedSamples& production, ExplainResult& result) const;

 private:
  // By the instruction on which a sample lands: the cycles in which each site would send it there.
  std::map<CodeIndex, std::map<Site, double>> senders_;
};

}  // namespace microflow
