// The settings of `record --widen`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace microflow {

// What `--widen` keeps beyond the pages that a call touched.
struct Widening {
  uint64_t neighbours = 0;    // pages on either side of each touched page
  uint64_t mapping_size = 0;  // the size of the largest mapping that is kept whole

  explicit operator bool() const { return neighbours != 0 || mapping_size != 0; }
};

// Why some of that was left out.
enum class WideningCut : uint8_t { kPageLimit, kPause, kBehind, kRecordingLimit };

// "2", "256K" or "2,4M".
Widening parse_widening(std::string_view text);
std::string describe_cut(WideningCut cut);

}  // namespace microflow
