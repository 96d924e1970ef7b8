// Prints a path's condition as a person would write it. All the constraints on one term are merged
// into one, and constraints that the others imply are left out.
#pragma once

#include <map>
#include <unordered_map>

#include "explore/inputs/seed.h"
#include "explore/solver/ranges.h"

namespace microflow {

// Paths share most of their conditions, so one writer caches its analysis of each condition.
class ConditionWriter {
 public:
  // Returns the conjunction of `conditions`, as a list of expressions that all hold.
  std::vector<std::string> write(std::vector<const Term*> conditions, const Seed& seed);

 private:
  struct Reading {
    const Term* condition = nullptr;
    std::optional<Restriction> restriction;
    // The subterms of the restricted term, or else of the condition; empty if there are too many.
    std::vector<const Term*> parts;
  };

  const Reading& read(const Term* condition);
  std::string write_one(const Term* condition, const Seed& seed);

  std::unordered_map<const Term*, Reading> readings_;
};

}  // namespace microflow
