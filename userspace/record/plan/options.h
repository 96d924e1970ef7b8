#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/counter.h"
#include "base/cpu_set.h"
#include "base/progress.h"
#include "collect/widening.h"
#include "collect/window_planner.h"
#include "recording/model.h"

namespace microflow {

class TailWatcher;
struct SessionParts;

// Which code is meant. At most one of `pid`, `command` and `is_system_wide` is set.
struct TargetOptions {
  std::optional<pid_t> pid;
  std::vector<std::string> command;
  bool is_system_wide = false;
  std::string object;  // where to look for functions; empty for everything the target has mapped
  std::vector<std::string> debug_directories;
};

struct RecordOptions {
  static constexpr size_t kMaxCaptures = 100000;
  static constexpr int64_t kLongestPauseNs = kSecond;

  TargetOptions target;
  bool follows_children = false;  // a command's always are
  std::vector<std::string> functions;
  std::string output;
  std::optional<int64_t> duration_ns;
  CaptureMode capture = CaptureMode::kLive;
  size_t captures = 2000;
  int64_t max_pause_ns = 2 * kMillisecond;
  Widening widening;
  Limits limits;
  size_t ring_size = 8 << 20;
  std::optional<CpuSet> cpus;
  std::map<std::string, std::string> labels;
  std::optional<CounterEvents>
      counters;  // nothing for cache and branch misses, where there is a PMU
  std::function<std::unique_ptr<TailWatcher>(const SessionParts&)> watch_tails;  // for --tail
};

// Records until the time is up, the target ends or a signal says so. Calls `on_written` with the
// file's size once it is complete. Returns the exit status of a launched command, or else 0.
int record(const RecordOptions& options, Progress& progress,
           const std::function<void(uint64_t)>& on_written);

}  // namespace microflow
