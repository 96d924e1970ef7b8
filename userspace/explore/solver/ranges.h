// Interval arithmetic: derives bounds on terms from the conditions on single variables.
#pragma once

#include <span>
#include <unordered_map>

#include "explore/solver/z3_query.h"
#include "symbolic/terms/value_set.h"

namespace microflow {

class Ranges {
 public:
  // Narrows a variable's range. A restriction on any other kind of term is ignored.
  void narrow(const Restriction& restriction);
  // Returns the range of a term. `parts` holds its subterms, operands first, and ends with the
  // term.
  ValueRange of(std::span<const Term* const> parts);
  // Branch and prune: bisects one variable's range after another, and drops each half in which a
  // condition cannot hold. This quickly solves for numbers parsed from many digits, which are hard
  // for a SAT solver.
  Answer search(const std::vector<const Term*>& conditions, Input& input);

 private:
  ValueRange known(const Term* term) const;

  std::unordered_map<const Term*, ValueRange> ranges_;
};

}  // namespace microflow
