// Parses the index of a DWARF package (.dwp), in DWARF 5's version or in the GNU one before it.
#pragma once

#include <map>
#include <string_view>

#include "base/bytes.h"

namespace microflow {

struct SectionPart {
  uint64_t offset = 0;
  uint64_t size = 0;
};

// A unit's part of each section, by the section's name.
using PackagedUnit = std::map<std::string_view, SectionPart>;

// Returns the units by their IDs. Fails if the index is damaged.
std::map<uint64_t, PackagedUnit> parse_package_index(ByteView index);

}  // namespace microflow
