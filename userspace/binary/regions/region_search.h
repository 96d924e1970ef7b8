// Finds the regions that a user names as FROM..TO. Each end is one of:
//
//   book.cpp:57   0x1a2b0   a_label   usdt:provider:name
//
// After a line, TO may also be a bare line number. A region ends where its TO begins.
#pragma once

#include "binary/functions/function_search.h"

namespace microflow {

struct RegionName {
  std::string from;
  std::string to;
};

// Nothing if `text` does not have that form.
std::optional<RegionName> parse_region_name(const std::string& text);

// Whether the object has the place at which the region begins.
bool has_region(const Object& object, const RegionName& name);

// Takes the first object that has FROM. There is a region for each copy of FROM's code from which
// TO can be reached within the same function. Each has the name of that function.
std::vector<FoundFunction> find_regions(const Objects& objects, const RegionName& name);

}  // namespace microflow
