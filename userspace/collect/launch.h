#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace microflow {

// A command that is held at its entry point, with its libraries loaded, until the probes are in.
// If it is never released, it is killed.
class LaunchedCommand {
 public:
  explicit LaunchedCommand(const std::vector<std::string>& command);
  LaunchedCommand(const LaunchedCommand&) = delete;
  LaunchedCommand& operator=(const LaunchedCommand&) = delete;
  ~LaunchedCommand();

  pid_t pid() const { return pid_; }
  void release();

  // As a shell would report it; nothing if it is still running.
  std::optional<int> exit_status();

 private:
  void run_to_entry_point(const std::string& name);
  void wait_for_trap(const std::string& name);
  void kill_if_held();

  pid_t pid_ = 0;
  bool held_ = false;
  std::optional<int> exit_status_;
};

}  // namespace microflow
