// The process that holds a thread of the target. It is the only user of ptrace during a recording.
//
// It is apart from the recorder, in a session of its own, so that neither Ctrl-Z nor a busy
// recorder can leave a thread stopped: it keeps the time limit itself. Each hold is traced by a new
// thread of it, whose exit lets the target's thread go from any state. PTRACE_INTERRUPT, the other
// way to get a running thread detached, would make a waiting system call fail with EINTR.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <optional>

#include "base/file.h"

namespace microflow {

struct StoppedThread {
  user_regs_struct general{};
  user_fpregs_struct floating{};
};

class Tracer {
 public:
  struct Release {
    int64_t time_ns = 0;
    bool was_in_time = false;  // the thread had stayed stopped until it was asked for
  };

  // Forks, so make it before any thread.
  explicit Tracer(int64_t max_pause_ns);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  // Returns an errno, or 0. Either way, follow with release().
  int seize(pid_t thread, int signal);
  // Nothing if `signal` has not stopped the thread in that time.
  std::optional<StoppedThread> await_stop(int64_t timeout_ns);
  // Whether it may still stop. Any other signal, or its exit, ends the trace.
  bool is_tracing() const { return !release_; }
  Release release();

  struct Message;

 private:
  std::optional<Message> receive(int64_t timeout_ns);

  pid_t pid_ = 0;
  UniqueFd channel_;
  std::optional<Release> release_;
};

}  // namespace microflow
