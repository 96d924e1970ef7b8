// Whether memory that one build laid out is valid for another, as far as their DWARF tells.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "binary/object.h"

namespace microflow {

// One function or variable, by its address in each build's file.
struct AddressPair {
  uint64_t recorded = 0;
  uint64_t other = 0;
};

struct LayoutCheck {
  std::optional<std::string> conflict;  // names the type and the member
  std::vector<std::string> warnings;    // what could not be compared
};

// Compares the signature of `entry`, the types of `variables`, and the types that those reach.
LayoutCheck check_layouts(const Object& recorded, const Object& other, AddressPair entry,
                          const std::vector<AddressPair>& variables);

}  // namespace microflow
