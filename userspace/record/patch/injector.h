// Has a running process make a few system calls, which is the only way to give it new pages.
//
// One thread is interrupted with ptrace, preferably one that is waiting anyway. Its registers are
// first saved on its own stack, and the system calls are made by a few bytes of code that restore
// them from there. So the thread finds its way back even if its tracer dies. The tracer is a child
// in a session of its own, which finishes its work if the recorder is killed or stopped.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "os/process.h"

namespace microflow {

struct RemoteCall {
  int number = 0;
  std::array<uint64_t, 6> arguments{};
  std::optional<int64_t> result;
};

// A `syscall`, and what restores the registers. It has to be in the process before any call.
Bytes injector_code();

// Fails, with the reason, if the process must not be made to call mmap().
void check_can_inject(const Process& process);

// `code` is where injector_code() is. Fails unless all calls were made.
void make_remote_calls(const Process& process, Address code, std::span<RemoteCall> calls);

}  // namespace microflow
