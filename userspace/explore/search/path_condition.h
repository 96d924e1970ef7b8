// A path's condition as someone would write it: all that is said of one term is said once, and
// what follows from the rest is left out.
#pragma once

#include <map>
#include <unordered_map>

#include "explore/ranges.h"
#include "explore/seed.h"

namespace microflow {

// Paths share most of their conditions, so this keeps what it has worked out.
class ConditionWriter {
 public:
  // They all have to hold.
  std::vector<std::string> write(std::vector<const Term*> conditions, const Seed& seed);

 private:
  struct Reading {
    const Term* condition = nullptr;
    std::optional<Restriction> restriction;
    std::vector<const Term*> parts;  // of its subject, or else its own; empty if there are many
  };

  const Reading& read(const Term* condition);
  std::string write_one(const Term* condition, const Seed& seed);

  std::unordered_map<const Term*, Reading> readings_;
};

}  // namespace microflow
