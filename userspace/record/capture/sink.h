// Writes the recording on a thread of its own. Compression takes time, and a commit can wait for a
// slow disk. The session's thread must meanwhile go on steering, and must answer Ctrl-C.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "base/worker.h"
#include "os/cpu_set.h"
#include "os/spare_time.h"
#include "recording/writer.h"

namespace microflow {

// Only the session's thread may call its methods. Jobs run in the order in which they were posted:
// on the sink's thread between start() and stop(), and otherwise at once.
class Sink {
 public:
  using Job = std::function<void(RecordingWriter&)>;

  // `original` and `storage` are as for RecordingWriter.
  Sink(std::string path, Recording* original, SpareTime& spare_time, FileStorage storage = {})
      : writer_(std::move(path), original, storage), spare_time_(spare_time) {}

  // Do not use this between start() and stop(), when the writer belongs to the sink's thread.
  RecordingWriter& writer() { return writer_; }

  // Starts the thread, and gives the file its name so that others can read it while it grows.
  void start();
  // Waits for all jobs and ends the thread. It does not wait for a commit that a reader is
  // blocking.
  void stop();
  // For when the recording has failed: ends the thread, and leaves the other jobs undone.
  void abandon() { worker_.reset(); }

  // `pages` is how many pages of memory the job holds.
  void post(Job job, size_t pages = 0);
  // Hands the jobs posted so far to the thread. No commit comes between two of them.
  void flush();
  // Whether so much is waiting that no more calls should be posted. Throws if a job has failed.
  bool is_full();
  void wait_for_jobs();

  // Commits after the jobs posted so far. While a reader has the file locked, the changes stay in
  // memory and the commit is tried again and again.
  void commit_soon();
  // For how long a reader has been in the way of a commit.
  int64_t blocked_ns();
  void set_cpus(const CpuSet& cpus);

 private:
  void serve(const std::stop_token& stop);

  RecordingWriter writer_;
  SpareTime& spare_time_;
  bool wants_commit_ = false;  // only jobs and the sink's thread use it
  std::vector<Job> posted_;    // only the session's thread uses these two
  size_t posted_pages_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Job> jobs_;
  bool is_busy_ = false;
  size_t queued_pages_ = 0;

  std::optional<int64_t> blocked_since_ns_;
  std::atomic<pid_t> thread_id_ = 0;
  std::optional<Worker> worker_;
};

}  // namespace microflow
