// What the user has asked `record` to do.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "model/model.h"
#include "os/counter.h"
#include "os/cpu_set.h"
#include "record/plan/trigger.h"
#include "record/plan/widening.h"

namespace microflow {

struct Limits {
  // The share of any one thread's time that recording may take. Nothing for no limit.
  std::optional<double> budget = 0.01;
  // The share of the time for which probes may be attached.
  double max_probed = 1;
};

struct TailOptions {
  static constexpr size_t kMostTails = 100000;

  std::optional<Trigger> trigger;
  size_t max_tails = 1000;   // of each function
  std::optional<PtMode> pt;  // if unset, Intel PT is used only when there is no budget
  int64_t before_ns = 0;
  double timer_share = 0.1;  // of the budget, for sampling stacks
  // By function: what an earlier recording found a quantile to be. It serves until this one knows.
  std::map<std::string, int64_t> first_thresholds_ns;
};

// Which code is meant. At most one of `pid`, `command` and `is_system_wide` is set.
struct TargetOptions {
  std::optional<pid_t> pid;
  std::vector<pid_t> other_pids;  // recorded too, though only `pid` is searched for the functions
  std::vector<std::string> command;
  bool is_system_wide = false;
  std::string object;  // where to look for functions; empty for everything the target has mapped
  std::vector<std::string> debug_directories;
};

struct RecordOptions {
  static constexpr size_t kMaxCaptures = 100000;
  static constexpr int64_t kLongestPauseNs = kSecond;

  TargetOptions target;
  bool follows_children = false;  // a launched command's children are always followed
  std::vector<std::string> functions;
  // Whether to go on without some of the functions, or without the processes past the limit.
  bool is_best_effort = false;
  std::string output;
  bool adds_to_output = false;  // as a further run of the recording that is there
  std::optional<int64_t> duration_ns;
  CaptureMode capture = CaptureMode::kLive;
  ProbeMethod probes = ProbeMethod::kKernel;
  std::string when;  // empty for every call
  size_t captures = 2000;
  int64_t max_pause_ns = 2 * kMillisecond;
  Widening widening;
  bool takes_profile = true;  // if calls are captured for replay
  Limits limits;
  size_t ring_size = 8 << 20;
  std::optional<CpuSet> cpus;
  std::map<std::string, std::string> labels;
  std::optional<CounterEvents>
      counters;  // if unset, cache and branch misses are counted where there is a PMU
  TailOptions tails;
  // For `watch`, which stays on for weeks. The recorder then takes less memory, saves every second,
  // and leaves the processes that run another program to that program's own recorder.
  bool is_continuous = false;
  std::optional<uint64_t> room_for_shared_objects;  // as in FileStorage

  bool follows_forks() const { return follows_children || !target.command.empty(); }
};

}  // namespace microflow
