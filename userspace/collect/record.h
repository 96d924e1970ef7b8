#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/cpu_set.h"
#include "base/progress.h"
#include "recording/model.h"

namespace microflow {

struct RecordOptions {
  static constexpr size_t kMaxCaptures = 100000;

  std::vector<std::string> functions;
  std::string object;  // where to look for them; empty for everything the target has mapped
  std::optional<pid_t> pid;
  std::vector<std::string> command;
  std::string output;
  std::optional<int64_t> duration_ns;
  CaptureMode capture = CaptureMode::kLive;
  size_t captures = 2000;
  std::optional<CpuSet> cpus;
  std::map<std::string, std::string> labels;
};

// Records until the time is up, the target ends or a signal says so. Calls `on_written` with the
// file's size once it is complete. Returns the exit status of a launched command, or else 0.
int record(const RecordOptions& options, Progress& progress,
           const std::function<void(uint64_t)>& on_written);

}  // namespace microflow
