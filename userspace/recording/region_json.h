// The stored form of a Region.
#pragma once

#include <string>

#include "model/region.h"

namespace microflow {

// A function that is no region has an empty string.
std::string encode_region(const std::shared_ptr<const Region>& region);
std::shared_ptr<const Region> decode_region(const std::string& text);

}  // namespace microflow
