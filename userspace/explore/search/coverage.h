// Tracks which branch edges have been taken, and why the function's other edges have not.
#pragma once

#include <map>
#include <set>

#include "explore/search/follower.h"
#include "model/results/explore_result.h"

namespace microflow {

// Counts the outcomes of the attempts to take one edge.
struct EdgeTries {
  uint64_t impossible = 0;
  uint64_t undecided = 0;
  uint64_t overran = 0;  // taken, but only by inputs that are longer than their buffer
  uint64_t untried = 0;
};

class BranchCoverage {
 public:
  explicit BranchCoverage(const Program& program);

  // Returns true if any of the edges is new.
  bool add(const std::vector<BranchEdge>& edges);
  bool has(BranchEdge edge) const { return taken_.contains(edge); }
  bool is_own(Address site) const;
  EdgeTries& tries(BranchEdge edge) { return tries_[edge]; }

  // `is_steered` is true if the solver chose the inputs, and false if only mutation did.
  void report(SymbolMap& symbols, bool is_steered, ExploreResult& result) const;

 private:
  void add_code_at(uint64_t address);
  std::string why_missed(BranchEdge edge, BranchEdge other, bool has_approximated) const;
  bool follows_canary_check(size_t index) const;
  ByteView code_of(const Instruction& instruction) const;

  const CodeMapping& mapping_;
  std::vector<CodeRange> ranges_;
  std::vector<Instruction> code_;
  std::set<BranchEdge> taken_;
  std::map<BranchEdge, EdgeTries> tries_;
};

}  // namespace microflow
