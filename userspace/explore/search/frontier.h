// The search's work list: the decisions that still have untried outcomes, called forks.
//
// There is one queue of forks for each code address and each bucket of loop iteration counts. The
// queues take turns, so that no loop can crowd out the rest. Queues that lead to a branch edge that
// has not been taken yet get more turns.
#pragma once

#include <memory>
#include <queue>
#include <random>
#include <unordered_map>

#include "explore/search/coverage.h"
#include "explore/search/gaps.h"

namespace microflow {

// What the solver needs from one run: its input, and the conditions that held along its path.
struct PathConstraints {
  const Seed* seed = nullptr;
  Input input;
  std::vector<const Term*> conditions;
};

struct Fork {
  std::shared_ptr<const PathConstraints> constraints;
  uint32_t depth = 0;  // the index of its decision in `constraints->conditions`
  Decision decision;
  std::map<uint64_t, const Term*> outcomes;  // the outcomes seen so far, each with its condition
  int timeouts = 0;
  size_t queue = 0;

  BranchEdge edge() const { return {decision.site, decision.other_way}; }
};

class Frontier {
 public:
  Frontier(BranchCoverage& coverage, SymbolMap& symbols, Gaps& gaps)
      : coverage_(coverage), symbols_(symbols), gaps_(gaps) {}

  // Adds a fork for each new decision of a run. Forks of a promising run get more turns.
  void add(const Seed& seed, const Input& input, std::span<const Decision> decisions,
           bool is_promising);
  // Returns the next fork to try, if there is one. The caller must close it or put it back.
  std::optional<Fork> take();
  void close(const Fork& fork);
  // Whether the fork is still open, and has gained an outcome since it was taken.
  bool has_grown(const Fork& fork) const;
  // Queues the fork again, unless a run has closed it in the meantime.
  void put_back(const Fork& fork);
  // Charges the fork's queue that many extra turns, so that other queues go first.
  void delay(const Fork& fork, uint64_t turns) { queues_[fork.queue].turns += turns; }

  // Returns the number of open forks, and counts each in the coverage as untried or undecided.
  uint64_t count_untried();

 private:
  struct Queue {
    Decision first;
    bool is_promising = false;
    uint64_t turns = 0;
    std::vector<uint64_t> keys;  // keys into `forks_`; some of those forks may have been closed
  };
  using Turn = std::pair<uint64_t, size_t>;

  size_t queue_for(const Decision& decision, bool is_promising);
  void enqueue(size_t queue, uint64_t key);
  uint64_t score_of(const Queue& queue) const;
  void add_outcome(std::unique_ptr<Fork>& fork, const Decision& decision);

  BranchCoverage& coverage_;
  SymbolMap& symbols_;
  Gaps& gaps_;
  std::unordered_map<uint64_t, std::unique_ptr<Fork>> forks_;  // null once closed
  std::vector<Queue> queues_;
  std::unordered_map<uint64_t, size_t> queue_numbers_;
  // The score and index of each queue that is not empty.
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns_;
  std::mt19937_64 random_{1};
};

}  // namespace microflow
