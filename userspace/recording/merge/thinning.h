// Shrinks a recording to its slow calls.
#pragma once

#include <string>

namespace microflow {

// Replaces the file, atomically, with one that has its slow calls and stalls and all that they
// need. Its histograms, its sampled calls and the stacks of its typical calls are dropped.
void thin_recording(const std::string& path);

}  // namespace microflow
