// Checks whether another build of a function can be replayed on the recorded calls.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "binary/compare/build_match.h"
#include "binary/compare/type_pairer.h"

namespace microflow {

struct BuildCheck {
  uint64_t entry = 0;  // the function's address in the other build
  std::vector<std::string> warnings;
  // If the builds lay their data out differently: their types, and the first difference.
  std::shared_ptr<const TypePairs> types;
  std::string difference;
};

// Fails, with the reason, if the other build's version of the function at `recorded_entry` cannot
// run on memory that the recorded build laid out, even after a conversion.
BuildCheck check_build(const BuildMatch& match, uint64_t recorded_entry,
                       const StatedValues& values);

}  // namespace microflow
