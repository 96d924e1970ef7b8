// Reads from DWARF where a parameter is at the first instruction of its function.
#pragma once

#include <optional>
#include <vector>

#include "binary/dwarf/die.h"
#include "model/signature.h"

namespace microflow {

struct EntryLocation {
  std::vector<Piece> pieces;
  bool is_indirect = false;
};

// Returns the location of a parameter of `size` bytes at the address `entry`. Returns nullopt if
// DWARF gives no location, or gives one that the parameter is only copied to later.
std::optional<EntryLocation> entry_location(const Die& function, const Die& parameter,
                                            uint64_t entry, uint64_t size);

}  // namespace microflow
