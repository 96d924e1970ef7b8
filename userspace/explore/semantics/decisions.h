// The points at which a call's inputs decided how it went on.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/address.h"
#include "explore/word.h"

namespace microflow {

enum class DecisionKind : uint8_t {
  // With two outcomes:
  kBranch,
  kCheck,   // inside an instruction, such as a division by zero
  kResult,  // without a branch, of what is returned
  // With more:
  kTarget,
  kResultValue,
  kValue,   // an address or a count that has to be a number
  kWindow,  // the stretch of memory that an unbounded index falls in
};

constexpr bool is_two_way(DecisionKind kind) { return kind <= DecisionKind::kResult; }
// The others may differ between calls that run the same instructions and are one path.
constexpr bool tells_paths_apart(DecisionKind kind) {
  return kind == DecisionKind::kResult || kind == DecisionKind::kResultValue;
}

constexpr uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return (hash ^ hash >> 31) + 1;
}

struct Decision {
  const Term* holds = nullptr;
  uint64_t history = 0;  // a hash of all that came before
  uint64_t outcome = 0;
  Address site;
  Address other_way;   // of a branch
  uint32_t visit = 0;  // how often the site had decided before
  DecisionKind kind = DecisionKind::kBranch;
};

class Decisions {
 public:
  static constexpr size_t kMost = 20000;

  void enter_block(Address block);
  void move_to(Address site) { site_ = site; }

  // Each returns what this run has, and notes it unless that follows from earlier decisions.
  bool test(Word condition, DecisionKind kind, Address other_way = {});
  uint64_t pin(Word word, DecisionKind kind = DecisionKind::kValue);
  void add(const Term* holds, DecisionKind kind, uint64_t outcome, Address other_way = {});

  // As tight as the comparisons so far make them.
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
