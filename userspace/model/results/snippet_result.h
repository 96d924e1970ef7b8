// The result of `snippet`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace microflow {

// All figures are for one copy of the text.
struct SnippetResult {
  double cycles = 0;  // the median of the runs
  double ns = 0;
  double least_cycles = 0;
  double most_cycles = 0;
  uint64_t instructions = 0;
  uint64_t copies = 0;  // it was timed in this many, and in twice as many
  std::string state;
  std::vector<std::string> notes;
};

}  // namespace microflow
