// Uses DWARF to check whether data that one build laid out in memory is valid for another build.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "binary/elf/object.h"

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

// Compares the signature of `entry`, the types of `variables`, and all types reachable from them.
LayoutCheck check_layouts(const Object& recorded, const Object& other, AddressPair entry,
                          const std::vector<AddressPair>& variables);

}  // namespace microflow
