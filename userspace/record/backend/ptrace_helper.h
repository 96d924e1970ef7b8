// The ptrace helper: the process that stops a thread of the target for `--capture hold`.
//
// The helper is separate from the recorder, has its own session and enforces the time limit itself,
// so neither Ctrl-Z nor a busy recorder can leave a thread stopped. It starts a new child to trace
// each hold, because a tracer's exit releases the target's thread from any state. PTRACE_INTERRUPT,
// the other way to detach from a running thread, would make a waiting system call fail with EINTR.
//
// After the first stop, the thread may be followed through system calls with PTRACE_SYSCALL. Those
// stops are before and after the kernel's work, and no signal is involved, so they interrupt
// nothing. The limit on the pause is for all stops together.
//
// That child can itself be stopped or frozen, along with all our other processes. It therefore
// keeps postponing a timer that sends it SIGKILL. SIGKILL ends a stopped process, and one in a
// frozen cgroup v2, but not one under the cgroup v1 freezer.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <optional>

#include "base/file.h"
#include "model/region.h"

namespace microflow {

struct StoppedThread {
  user_regs_struct general{};
  WideRegisters wide;       // only at the first stop
  int64_t deadline_ns = 0;  // when the helper will let it go by itself
};

class Tracer {
 public:
  struct Release {
    int64_t first_stop_end_ns = 0;
    // Over all system calls that were followed: from the stop at the entry to the end of the stop
    // at the exit, and the part of that in which the thread was let run.
    int64_t system_call_ns = 0;
    int64_t running_ns = 0;
    bool was_in_time = false;    // the thread was still stopped when release() was called
    bool was_let_go = false;     // at the limit of the pause, or because the helper was killed
    bool was_signalled = false;  // a signal of its own arrived, or it exited
  };

  // This forks, so construct it before starting any thread. Afterwards only the capture thread may
  // use it, apart from owns().
  explicit Tracer(int64_t max_pause_ns);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  // Starts tracing `thread`. Returns an errno, or 0. Either way, follow with release().
  // The helper moves to the calling thread's CPU, since waking another CPU takes longer.
  int seize(pid_t thread, int signal);
  // Nothing if `signal` has not stopped the thread in that time.
  std::optional<StoppedThread> await_stop(int64_t timeout_ns);
  // Lets the stopped thread run to the exit of its next system call, where await_stop() finds it.
  // It may first read clocks. If that call is neither `number` nor one by which threads
  // synchronise, the trace ends before the thread makes it.
  void follow(int number);
  // Whether the seized thread may still stop. Any other signal, or its exit, ends the trace.
  bool is_tracing() const { return !release_; }
  Release release();

  // Whether a process that traces the target is one of ours. Any thread may ask.
  bool owns(pid_t tracer) const;

  struct Message;

 private:
  std::optional<Message> receive(int64_t timeout_ns);

  pid_t pid_ = 0;
  UniqueFd channel_;
  std::optional<Release> release_;
};

}  // namespace microflow
