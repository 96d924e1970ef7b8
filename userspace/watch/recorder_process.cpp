#include "watch/recorder_process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "watch/recorder_loop.h"

namespace microflow {
namespace {

[[noreturn]] void be_recorder(const RecordOptions& options, FileId program,
                              const WatchChannel& channel) {
  // Among the others are the folder's lock and the other ends of all channels. Each must close when
  // `watch` dies, which is how a recorder learns of that.
  constexpr unsigned kFirstFd = 3;
  const auto fd = static_cast<unsigned>(channel.fd());
  ::close_range(kFirstFd, fd - 1, 0);
  ::close_range(fd + 1, ~0U, 0);
  try {
    record_in_rotation(options, program, channel);
  } catch (const std::exception& error) {
    channel.send(WatchMessage::Kind::kFailed, error.what());
  }
  ::_exit(0);
}

}  // namespace

RecorderProcess::RecorderProcess(const RecordOptions& options, FileId program,
                                 std::pair<WatchChannel, WatchChannel> ends)
    : channel_(std::move(ends.first)), pid_(::fork()) {
  if (pid_ < 0) fail_errno("cannot start a recorder");
  if (pid_ == 0) be_recorder(options, program, ends.second);
}

RecorderProcess::~RecorderProcess() {
  signal(SIGKILL);
  // It may be stuck in the kernel, so this does not wait for ever.
  for (int attempt = 0; attempt < 100 && !wait_status(); ++attempt) sleep_ns(10 * kMillisecond);
}

void RecorderProcess::signal(int number) const {
  if (!wait_status_) ::kill(pid_, number);
}

std::optional<int> RecorderProcess::wait_status() {
  int status = 0;
  // There is no status to be had if our parent made us ignore SIGCHLD.
  if (!wait_status_ && ::waitpid(pid_, &status, WNOHANG) != 0) wait_status_ = status;
  return wait_status_;
}

}  // namespace microflow
