// The decisions that have not yet gone every way, and which of them to try next.
//
// Forks wait in a queue for each place in the code and each bucket of loop counts. The queues take
// turns, so no loop can crowd out the rest; those that lead to an edge not yet taken get more
// turns.
#pragma once

#include <memory>
#include <queue>
#include <random>
#include <unordered_map>

#include "explore/coverage.h"
#include "explore/gaps.h"

namespace microflow {

// A run, as far as solving from it needs.
struct Trail {
  const Seed* seed = nullptr;
  Input input;
  std::vector<const Term*> conditions;
};

struct Fork {
  std::shared_ptr<const Trail> trail;
  uint32_t depth = 0;  // its place among the trail's conditions
  Decision decision;
  std::map<uint64_t, const Term*> outcomes;  // so far, with their conditions
  int timeouts = 0;
  size_t queue = 0;

  BranchEdge edge() const { return {decision.site, decision.other_way}; }
};

class Frontier {
 public:
  Frontier(Coverage& coverage, SymbolMap& symbols, Gaps& gaps)
      : coverage_(coverage), symbols_(symbols), gaps_(gaps) {}

  // A promising run's forks get more turns.
  void add(const Seed& seed, const Input& input, std::span<const Decision> decisions,
           bool is_promising);
  // Nothing if there is none. It has to be closed or put back.
  std::optional<Fork> take();
  void close(const Fork& fork);
  // Whether it is open, and has had another outcome since it was taken.
  bool has_grown(const Fork& fork) const;
  // Unless a run has closed it meanwhile.
  void put_back(const Fork& fork);
  // Its queue sits out that many turns.
  void delay(const Fork& fork, uint64_t turns) { queues_[fork.queue].turns += turns; }

  // Returns how many forks are open, and tells the coverage of them.
  uint64_t count_untried();

 private:
  struct Queue {
    Decision first;
    bool is_promising = false;
    uint64_t turns = 0;
    std::vector<uint64_t> keys;  // some may have been closed
  };
  using Turn = std::pair<uint64_t, size_t>;

  size_t queue_for(const Decision& decision, bool is_promising);
  void enqueue(size_t queue, uint64_t key);
  uint64_t score_of(const Queue& queue) const;
  void add_outcome(std::unique_ptr<Fork>& fork, const Decision& decision);

  Coverage& coverage_;
  SymbolMap& symbols_;
  Gaps& gaps_;
  std::unordered_map<uint64_t, std::unique_ptr<Fork>> forks_;  // null once closed
  std::vector<Queue> queues_;
  std::unordered_map<uint64_t, size_t> queue_numbers_;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns_;  // of those with keys
  std::mt19937_64 random_{1};
};

}  // namespace microflow
