// The main loop of `watch`. It has one thread, and never reads a target's files or memory: that is
// left to a recorder process for each program.
#pragma once

#include "os/stop_signals.h"
#include "watch/watched_program.h"

namespace microflow {

class Supervisor {
 public:
  // `for_recorders` has no target. `root` is as for ServiceFinder.
  Supervisor(const WatchOptions& options, RecordOptions for_recorders,
             std::shared_ptr<const Process> root, Progress& progress);

  // Returns whether a signal has ended it.
  bool run(StopSignals& signals);

 private:
  void tick();
  void assign_processes();
  void write_metrics();
  WatchHealth health();
  void signal_recorders(int number) const;
  size_t recorder_count() const;
  size_t recording_count() const;  // of those, the ones that have a file
  void finish(StopSignals& signals);

  const WatchOptions& options_;
  const RecordOptions for_recorders_;
  std::shared_ptr<const Process> root_;
  Progress& progress_;
  ServiceFinder finder_;
  WatchFolder folder_;
  WatchMetrics metrics_;
  WatchLog log_;
  std::map<ProgramKey, WatchedProgram> programs_;
  const int64_t began_ns_ = monotonic_ns();
  int64_t written_ns_ = began_ns_;
  int64_t tended_ns_ = 0;
};

}  // namespace microflow
