// Signal handling for `record`.
#pragma once

#include <csignal>
#include <cstdint>
#include <vector>

#include "base/file.h"

namespace microflow {

// Turns the signals that end a recording into events, so that the file can be finished. Create it
// before starting any thread, because threads inherit the signal mask. Only the thread that created
// it may use it.
class StopSignals {
 public:
  enum class Event : uint8_t { kNone, kStop, kSuspend, kOtherFd };

  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  // Returns early on a signal, or when `other_fd` becomes readable.
  Event wait(int64_t timeout_ns, int other_fd = -1);

  // Does what Ctrl-Z would have done, and returns when the process is continued.
  static void suspend();

 private:
  sigset_t before_{};
  UniqueFd fd_;
};

}  // namespace microflow
