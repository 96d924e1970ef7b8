// The set of values that conditions allow for a term. It lets many conditions be merged into one.
#pragma once

#include <optional>
#include <vector>

#include "symbolic/terms/term.h"

namespace microflow {

class ValueSet {
 public:
  // The values from `first` to `last` inclusive. They wrap around if `last` is less than `first`.
  ValueSet(unsigned width, uint64_t first, uint64_t last);

  ValueSet complement() const;
  ValueSet intersection(const ValueSet& other) const;
  ValueSet united(const ValueSet& other) const {
    return complement().intersection(other.complement()).complement();
  }
  ValueSet plus(uint64_t offset) const;

  // The ranges in ascending order. No two of them touch.
  const std::vector<ValueRange>& runs() const { return runs_; }
  std::optional<uint64_t> only_value() const;

 private:
  explicit ValueSet(unsigned width) : width_(width) {}

  unsigned width_;
  std::vector<ValueRange> runs_;
};

struct Restriction {
  const Term* subject = nullptr;
  ValueSet values;
};

// Expresses a condition as a set of values of one term. Returns nullopt unless the condition only
// compares one term with constants, or depends on only one byte.
std::optional<Restriction> restriction_of(const Term* condition);

}  // namespace microflow
