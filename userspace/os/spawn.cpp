#include "os/spawn.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "base/file.h"

namespace microflow {

SpawnResult spawn(std::vector<std::string> command, const std::function<bool()>& prepare) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  // A successful exec closes the pipe with nothing written to it.
  struct {
    int error = 0;
    int was_prepared = 0;
  } failure;
  Pipe report;
  const pid_t pid = ::fork();
  if (pid < 0) return {};
  if (pid == 0) {
    failure.was_prepared = prepare() ? 1 : 0;
    if (failure.was_prepared != 0) ::execvp(arguments[0], arguments.data());
    failure.error = errno;
    [[maybe_unused]] const ssize_t size = ::write(report.write_end.get(), &failure, sizeof failure);
    ::_exit(1);
  }
  report.write_end.reset();
  if (::read(report.read_end.get(), &failure, sizeof failure) <= 0) return {pid};
  ::waitpid(pid, nullptr, 0);
  errno = failure.error;
  return {std::nullopt, failure.was_prepared == 0};
}

}  // namespace microflow
