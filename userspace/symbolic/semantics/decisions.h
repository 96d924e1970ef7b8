// Records a run's path condition: the points at which the inputs decided what happened next.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/address.h"
#include "symbolic/terms/word.h"

namespace microflow {

enum class DecisionKind : uint8_t {
  // These have two outcomes.
  kBranch,
  kCheck,   // inside an instruction, such as a division by zero
  kResult,  // a branchless choice of the return value
  // These can have more outcomes.
  kTarget,
  kResultValue,
  kValue,   // an address or a count that had to be made concrete
  kWindow,  // the range of memory that an unbounded index falls in
};

constexpr bool is_two_way(DecisionKind kind) { return kind <= DecisionKind::kResult; }
// Whether this kind's outcome is added to the path's identity, on top of the blocks that ran. Calls
// that run the same instructions are one path even if decisions of the other kinds differ.
constexpr bool tells_paths_apart(DecisionKind kind) {
  return kind == DecisionKind::kResult || kind == DecisionKind::kResultValue;
}

constexpr uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return (hash ^ hash >> 31) + 1;
}

struct Decision {
  const Term* holds = nullptr;
  uint64_t history = 0;  // a hash of all the earlier blocks and decisions
  uint64_t outcome = 0;
  Address site;
  Address other_way;   // for a branch, the address that it did not go to
  uint32_t visit = 0;  // how many earlier decisions this site made in the run
  DecisionKind kind = DecisionKind::kBranch;
};

class Decisions {
 public:
  static constexpr size_t kMost = 20000;

  void enter_block(Address block);
  void move_to(Address site) { site_ = site; }

  // test() and pin() return the concrete value in this run, and record it as a decision unless the
  // same condition has been recorded already. To pin a value is to make it concrete.
  bool test(Word condition, DecisionKind kind, Address other_way = {});
  uint64_t pin(Word word, DecisionKind kind = DecisionKind::kValue);
  void add(const Term* holds, DecisionKind kind, uint64_t outcome, Address other_way = {});

  // The term's bounds, narrowed by the comparisons decided so far.
  ValueRange bounds_of(const Term* term, int depth = 0) const;

  std::vector<Decision>& list() { return list_; }
  bool is_cut() const { return is_cut_; }
  uint64_t path() const { return path_; }
  // Like path(), but the same wherever the program is loaded.
  uint64_t sort_key() const { return sort_key_; }

 private:
  void learn(const Term* holds);

  std::vector<Decision> list_;
  std::unordered_set<const Term*> held_;
  std::unordered_map<const Term*, ValueRange> bounds_;
  std::unordered_map<uint64_t, uint32_t> visits_;
  Address site_;
  uint64_t history_ = 0;
  uint64_t path_ = 0;
  uint64_t sort_key_ = 0;
  bool is_cut_ = false;
};

}  // namespace microflow
