// Computes the concrete values of terms for a given input.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "symbolic/terms/term.h"

namespace microflow {

// A value for each variable, by its number.
using Input = std::vector<uint64_t>;

// Evaluates a fixed set of terms for one input after another.
class Evaluator {
 public:
  // `roots` must not be empty.
  explicit Evaluator(std::span<const Term* const> roots);

  void evaluate(const Input& input);
  // The value of a root or of any of its subterms, for the input that was last evaluated.
  uint64_t value_of(const Term* term) const { return values_[place_of(term)]; }
  bool all_hold(const Input& input);

  const std::vector<const Term*>& parts() const { return parts_; }

 private:
  size_t place_of(const Term* term) const;

  std::vector<const Term*> parts_;
  std::vector<std::array<uint32_t, 3>> operands_;
  std::vector<size_t> roots_;
  std::vector<uint64_t> values_;
};

}  // namespace microflow
