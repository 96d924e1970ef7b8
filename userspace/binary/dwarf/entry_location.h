#pragma once

#include <optional>
#include <vector>

#include "base/signature.h"
#include "binary/die.h"

namespace microflow {

struct EntryLocation {
  std::vector<Piece> pieces;
  bool is_indirect = false;
};

// Where DWARF says a parameter of `size` bytes is as its function is entered. Nothing if it does
// not say, or names a place that the parameter is only later copied to.
std::optional<EntryLocation> entry_location(const Die& function, const Die& parameter,
                                            uint64_t entry, uint64_t size);

}  // namespace microflow
