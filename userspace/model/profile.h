// Where a function's time fell in production, from timer samples. Its callees are included.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace microflow {

// An instruction, in terms that hold in every process that maps its file.
struct FilePlace {
  std::string path;
  uint64_t offset = 0;

  auto operator<=>(const FilePlace&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct SampleCounts {
  uint64_t unprobed = 0;  // taken while the probes were out
  uint64_t probed = 0;
  // Load-latency samples, where the CPU has them. They name the load itself, while a timer sample
  // lands after it.
  uint64_t slow_loads = 0;
  uint64_t slow_load_cycles = 0;
};

using Profile = std::map<FilePlace, SampleCounts>;

}  // namespace microflow
