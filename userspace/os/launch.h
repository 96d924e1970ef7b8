// Starts a command under ptrace, so that it can be probed before it runs.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace microflow {

// Returns the process's entry point (AT_ENTRY in its auxiliary vector), or nullopt if it has
// exited.
std::optional<uint64_t> entry_point_in(pid_t pid);

// A command that is stopped at its entry point, with its libraries loaded, until the probes are
// attached. If it is never released, it is killed. ptrace ties it to the thread that created it, so
// only that thread may use it.
class LaunchedCommand {
 public:
  // `prepare` runs in the child process, before exec.
  explicit LaunchedCommand(const std::vector<std::string>& command,
                           const std::function<void()>& prepare = {});
  LaunchedCommand(const LaunchedCommand&) = delete;
  LaunchedCommand& operator=(const LaunchedCommand&) = delete;
  ~LaunchedCommand();

  pid_t pid() const { return pid_; }
  void release();
  // The next four functions may be used only before release().
  user_regs_struct registers() const;
  void run_to(uint64_t address);
  // Calls a function in the command and returns its result. The registers are restored afterwards.
  uint64_t call(uint64_t function, uint64_t argument);
  // Likewise for the `syscall` instruction at that address.
  int64_t system_call(uint64_t instruction, int number, const std::array<uint64_t, 6>& arguments);

  // Returns the exit status as a shell would report it, or nullopt if the command is still running.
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
