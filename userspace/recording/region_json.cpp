#include "recording/region_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace microflow {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Region::Span, start, end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Region, inputs, stops, unused)

std::string encode_region(const std::shared_ptr<const Region>& region) {
  return region ? nlohmann::json(*region).dump() : "";
}

std::shared_ptr<const Region> decode_region(const std::string& text) {
  if (text.empty()) return nullptr;
  Region region;
  try {
    region = nlohmann::json::parse(text).get<Region>();
  } catch (const nlohmann::json::exception&) {
    fail("a region's description cannot be read");
  }
  const auto is_possible = [](const Region::Span& span) {
    return INT32_MIN < span.start && span.start < span.end && span.end < INT32_MAX;
  };
  if (!std::ranges::all_of(region.unused, is_possible)) fail("a region's extent is impossible");
  return std::make_shared<const Region>(std::move(region));
}

}  // namespace microflow
