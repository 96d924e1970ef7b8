#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace microflow {

// A command that is held at its entry point, with its libraries loaded, until the probes are in.
// If it is never released, it is killed.
class LaunchedCommand {
 public:
  // `prepare` runs in the new process, before the command replaces it.
  explicit LaunchedCommand(const std::vector<std::string>& command,
                           const std::function<void()>& prepare = {});
  LaunchedCommand(const LaunchedCommand&) = delete;
  LaunchedCommand& operator=(const LaunchedCommand&) = delete;
  ~LaunchedCommand();

  pid_t pid() const { return pid_; }
  void release();
  // While it is held:
  user_regs_struct registers() const;
  void run_to(uint64_t address);
  // Returns its result, and leaves the registers as they were.
  uint64_t call(uint64_t function, uint64_t argument);

  // As a shell would report it; nothing if it is still running.
  std::optional<int> exit_status();

 private:
  void check(int64_t result) const;
  void wait_for_trap();
  void kill_if_held();

  std::string name_;
  pid_t pid_ = 0;
  bool held_ = false;
  std::optional<int> exit_status_;
};

}  // namespace microflow
