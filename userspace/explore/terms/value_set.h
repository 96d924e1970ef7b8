// The values that conditions leave to a term, so that many of them can be said as one.
#pragma once

#include <optional>
#include <vector>

#include "explore/term.h"

namespace microflow {

class ValueSet {
 public:
  // From `first` up to `last`, round past the largest value if need be.
  ValueSet(unsigned width, uint64_t first, uint64_t last);

  ValueSet complement() const;
  ValueSet intersection(const ValueSet& other) const;
  ValueSet united(const ValueSet& other) const {
    return complement().intersection(other.complement()).complement();
  }
  ValueSet plus(uint64_t offset) const;

  // In ascending order, with gaps between them.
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

// If the condition only compares one term with constants, or only depends on one byte.
std::optional<Restriction> restriction_of(const Term* condition);

}  // namespace microflow
