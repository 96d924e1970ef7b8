// A child of `watch` that records one program. Whatever an odd target does to it, be that an error,
// a crash or a hang, ends only this process.
#pragma once

#include <sys/types.h>

#include "record/plan/options.h"
#include "watch/channel.h"

namespace microflow {

class RecorderProcess {
 public:
  // This forks without exec, so the caller must have only one thread and no open database.
  RecorderProcess(const RecordOptions& options, FileId program)
      : RecorderProcess(options, program, WatchChannel::make_pair()) {}
  RecorderProcess(const RecorderProcess&) = delete;
  RecorderProcess& operator=(const RecorderProcess&) = delete;
  // Kills it, if it is still running.
  ~RecorderProcess();

  pid_t pid() const { return pid_; }
  const WatchChannel& channel() const { return channel_; }
  void signal(int number) const;
  // As waitpid() gives it, once the process has ended.
  std::optional<int> wait_status();

 private:
  RecorderProcess(const RecordOptions& options, FileId program,
                  std::pair<WatchChannel, WatchChannel> ends);

  WatchChannel channel_;
  pid_t pid_;
  std::optional<int> wait_status_;
};

}  // namespace microflow
