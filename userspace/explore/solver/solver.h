// Finds an input that follows a path up to some decision and then goes another way.
//
// Each query is sliced down to the conditions that share variables with the goal. The same slices
// recur often, so answers are cached. Interval arithmetic rules out many queries. Then a few values
// of one variable at a time are tried, which settles most of the rest with inputs close to the
// seed. Z3 gets only what remains.
#pragma once

#include <map>
#include <unordered_map>

#include "explore/solver/ranges.h"
#include "explore/solver/z3_query.h"

namespace microflow {

struct SolverCounts {
  uint64_t queries = 0;
  uint64_t cached = 0;
  uint64_t by_z3 = 0;
};

class Solver {
 public:
  // `input` must satisfy `given`. If possible, it is changed so that it satisfies `goals` too.
  Answer solve(const std::vector<const Term*>& given, const std::vector<const Term*>& goals,
               int64_t limit_ns, Input& input);

  const SolverCounts& counts() const { return counts_; }

 private:
  struct Known {
    Answer answer = Answer::kImpossible;
    std::vector<std::pair<uint32_t, uint64_t>> values;
  };

  const std::vector<const Term*>& variables_of(const Term* condition);
  std::vector<const Term*> slice(const std::vector<const Term*>& given,
                                 const std::vector<const Term*>& goals, size_t variable_count);
  Ranges ranges_from(const std::vector<const Term*>& conditions);
  Answer decide(const std::vector<const Term*>& conditions, const std::vector<const Term*>& goals,
                int64_t limit_ns, Input& input);
  Answer ask_z3(std::vector<const Term*> conditions, const std::vector<const Term*>& variables,
                int64_t limit_ns, Input& input);

  std::unordered_map<const Term*, std::vector<const Term*>> variables_;
  std::unordered_map<const Term*, std::optional<Restriction>> restrictions_;
  std::map<std::pair<uint64_t, uint64_t>, Known> known_;  // by a 128-bit hash of the slice
  Z3Queries z3_;
  SolverCounts counts_;
};

}  // namespace microflow
