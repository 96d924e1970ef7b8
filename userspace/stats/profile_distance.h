// Measures how far apart two profiles are, and how far apart chance alone would put them.
#pragma once

#include <cstdint>
#include <vector>

namespace microflow {

// The samples that two profiles have at one instruction.
struct SharedSamples {
  uint64_t reference = 0;
  uint64_t other = 0;
  uint8_t kind = 0;  // instructions of one kind are pooled where the reference has few samples
};

struct ProfileDistance {
  double distance = 0;  // total variation: 0 for the same shares, and 1 for no overlap
  double noise = 0;     // its mean between two profiles of these sizes from one source
  double spread = 0;    // its standard deviation there

  double excess() const { return distance - noise; }
};

// Each profile must have some samples.
ProfileDistance compare_profiles(const std::vector<SharedSamples>& instructions);

}  // namespace microflow
