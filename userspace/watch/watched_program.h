// One program that `watch` has found: its recorder, its current file, and its failures.
#pragma once

#include "base/progress.h"
#include "watch/folder.h"
#include "watch/metrics.h"
#include "watch/recorder_process.h"
#include "watch/service_finder.h"

namespace microflow {

// Counts problems, and tells the user of each. One that comes again and again is told once an hour.
class WatchLog {
 public:
  WatchLog(WatchMetrics& metrics, Progress& progress) : metrics_(metrics), progress_(progress) {}

  void note(const std::string& text);
  void problem(WatchProblem kind, const std::string& text);

 private:
  WatchMetrics& metrics_;
  Progress& progress_;
  std::map<std::string, int64_t> warned_ns_;  // by the text without its numbers
};

class WatchedProgram {
 public:
  // What all programs share.
  struct Context {
    const RecordOptions& options;
    WatchFolder& folder;
    WatchMetrics& metrics;
    WatchLog& log;
  };

  WatchedProgram(ProgramKey key, Context context) : key_(std::move(key)), context_(context) {}

  // The oldest first. It is empty if the program no longer runs.
  void set_processes(std::vector<pid_t> pids);
  // Whether it has processes and no recorder, and the pause after its last failure is over.
  bool wants_recorder() const;
  void start_recorder();
  // Answers the recorder, and notices if it has ended. Call it several times a second.
  void tend();
  // Adds what the current file has gained to the metrics.
  void update_metrics(bool is_last = false);
  void signal_recorder(int number) const;

  const std::vector<pid_t>& processes() const { return pids_; }
  std::optional<pid_t> recorder_pid() const;
  bool is_recording() const { return file_.has_value(); }
  bool has_recorded() const { return last_recorded_ns_ > 0; }
  int64_t last_recorded_ns() const { return last_recorded_ns_; }
  // Why its functions could not be probed at the last attempt; otherwise empty.
  const std::string& refusal() const { return refusal_; }
  // A helper that runs now and then is remembered for a while, and so not examined each time.
  bool can_be_forgotten() const;

 private:
  void give_file();
  void end_file();
  void on_recorder_end(int wait_status);
  void on_failure(WatchProblem kind, const std::string& text);

  ProgramKey key_;
  Context context_;
  std::vector<pid_t> pids_;
  int64_t seen_ns_ = monotonic_ns();

  std::optional<RecorderProcess> recorder_;
  pid_t first_pid_ = 0;
  std::string name_;  // of the program, for messages
  int64_t tended_ns_ = 0;
  int64_t silence_ns_ = 0;
  bool has_planned_ = false;
  bool is_being_ended_ = false;
  std::string error_;

  std::optional<RecordingFollower> file_;
  int64_t file_began_ns_ = 0;
  int64_t last_recorded_ns_ = 0;
  std::string refusal_;
  int failures_ = 0;  // in a row
  int64_t retry_ns_ = 0;
};

}  // namespace microflow
