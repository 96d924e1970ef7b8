// Interval arithmetic: what the conditions on single variables say of whatever is made from them.
#pragma once

#include <span>
#include <unordered_map>

#include "explore/value_set.h"
#include "explore/z3_query.h"

namespace microflow {

class Ranges {
 public:
  // Takes no notice of anything but a variable.
  void narrow(const Restriction& restriction);
  // `parts` are those of the term, which is the last.
  ValueRange of(std::span<const Term* const> parts);
  // Halves one variable's range after another, and drops each half in which a condition cannot
  // hold. That makes short work of long numbers in digits, which are hard for a SAT solver.
  Answer search(const std::vector<const Term*>& conditions, Input& input);

 private:
  ValueRange known(const Term* term) const;

  std::unordered_map<const Term*, ValueRange> ranges_;
};

}  // namespace microflow
