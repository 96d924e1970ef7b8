#include "record/plan/widening.h"

#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "recording/format.h"
#include "sandbox/sandbox.h"

namespace microflow {

Widening parse_widening(std::string_view text) {
  constexpr uint64_t kMostBytes = kMaxPagesPerCall * kPageSize;
  Widening widening;
  for (const std::string_view part : split(text, ',')) {
    const int unit = part.empty() ? 0 : std::toupper(static_cast<unsigned char>(part.back()));
    const uint64_t scale = unit == 'K' ? 1 << 10 : unit == 'M' ? 1 << 20 : 0;
    const auto number = parse_unsigned(part.substr(0, part.size() - (scale != 0 ? 1 : 0)));
    uint64_t& setting = scale != 0 ? widening.mapping_size : widening.neighbours;
    if (!number || setting != 0) {
      fail("'{}' is not a number of pages, a size or one of each, such as 2, 256K or 2,4M", text);
    }
    if (scale == 0 && (*number == 0 || *number >= kMaxPagesPerCall / 2)) {
      fail("'{}' is not between 1 and {} pages", part, kMaxPagesPerCall / 2 - 1);
    }
    if (scale != 0 && (*number > kMostBytes / scale || *number * scale < kPageSize)) {
      fail("'{}' is not between 4K and {}M, the most that a call can keep", part, kMostBytes >> 20);
    }
    setting = *number * std::max<uint64_t>(scale, 1);
  }
  return widening;
}

std::string describe_cut(WideningCut cut) {
  if (cut == WideningCut::kPageLimit) {
    return fmt::format(
        "--widen was cut short at the limit of {} pages for a call; the pages that calls touched "
        "were all kept",
        format_count(kMaxPagesPerCall));
  }
  if (cut == WideningCut::kPause) {
    return "--widen left out writable pages that could not be read while the call was held; a "
           "longer --max-pause gives more time";
  }
  if (cut == WideningCut::kBehind) {
    return "--widen left some calls as they were, since the recorder fell behind; widen less, "
           "lower "
           "--captures or give a longer -d";
  }
  return fmt::format(
      "--widen stopped once the recording had {} of pages; widen less, or lower "
      "--captures",
      format_bytes(kMaxCapturedBytes / 2));
}

}  // namespace microflow
