// The metrics of `watch`, and the textfile from which node-exporter serves them. Users' alerts
// depend on the names of metrics and labels, so they may be added but never renamed.
#pragma once

#include <string>
#include <vector>

#include "recording/recording_follower.h"
#include "watch/metric_store.h"

namespace microflow {

enum class WatchProblem : uint8_t {
  kRefused,    // a program lacks the functions, or they cannot be probed
  kRecording,  // an error ended a recording, or kept one from starting
  kCrash,      // a recorder died of a signal, or hung
  kDisk,       // the folder has no room, or cannot be pruned
  kTextfile,
};

struct WatchHealth {
  uint64_t recorded_processes = 0;
  uint64_t refused_processes = 0;
  uint64_t waiting_processes = 0;
  uint64_t folder_bytes = 0;
  uint64_t folder_limit_bytes = 0;
  // These two are since the last time.
  uint64_t thinned_files = 0;
  uint64_t removed_files = 0;
  std::vector<pid_t> recorders;
};

class WatchMetrics {
 public:
  // The counters go on from those in the textfile. Fails if that is somebody else's file.
  WatchMetrics(const WatchOptions& options, const std::string& target);

  void add(const RecordingNews& news);
  void count(WatchProblem problem);
  // Replaces the textfile atomically, if there is one.
  void write(const WatchHealth& health);

 private:
  void add_function(const std::string& labels, const FunctionNews& news);
  void measure_own_cost(const std::vector<pid_t>& recorders);
  void forget_old_builds();

  const WatchOptions& options_;
  std::string labels_;  // of every series
  MetricStore store_;
  double cpu_seconds_ = 0;  // that this process and its children have been counted for
};

}  // namespace microflow
