// Uses DWARF to check whether data that one build laid out in memory is valid for another build.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "binary/compare/type_pairer.h"
#include "binary/elf/object.h"

namespace microflow {

struct LayoutCheck {
  std::optional<std::string> conflict;  // names the type and the member
  std::vector<std::string> warnings;    // what could not be compared
  // Set if there is a conflict in memory, which converting that memory may resolve.
  std::shared_ptr<const TypePairs> types;
};

// Compares the signature of `entry`, the types of `variables`, and all types reachable from them.
LayoutCheck check_layouts(const Object& recorded, const Object& other, AddressPair entry,
                          const std::vector<AddressPair>& variables,
                          const StatedValues& values = {});

}  // namespace microflow
