// `merge`: combines recordings into one, and can strip their data.
#pragma once

#include <string>
#include <vector>

#include "recording/merge/strip.h"
#include "recording/recording.h"

namespace microflow {

struct MergedFile {
  uint64_t size = 0;
  uint64_t runs = 0;
  Strip stripped = Strip::kNothing;
  MemoryHeld memory;
};

// Writes a new recording with every run of the inputs, each with its own functions and calls. With
// one input, that is a copy. A run that comes twice is refused: it would pass for two samples.
MergedFile merge_recordings(const std::vector<std::string>& inputs, const std::string& output,
                            Strip level);

}  // namespace microflow
