// Starts another program as a child process.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace microflow {

struct SpawnResult {
  std::optional<pid_t> pid;  // nothing if the program did not start; errno then says why
  bool has_preparation_failed = false;
};

// Looks for `command[0]` in PATH. `prepare` runs in the child, before the program replaces it, and
// returns false with errno set if it fails. This process has other threads, so `prepare` may only
// make system calls.
SpawnResult spawn(std::vector<std::string> command, const std::function<bool()>& prepare);

}  // namespace microflow
