#include "os/perf_process.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "os/spawn.h"

namespace microflow {
namespace {

bool prepare_for_perf(const PerfProcess::Descriptors& descriptors, int errors, pid_t parent) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(1);
  // Leave the process group, so that Ctrl-C reaches only the recorder, which still needs perf to
  // finish its file.
  ::setpgid(0, 0);
  // The thread that restarts perf has real-time priority. If perf inherited that, it could starve
  // the target.
  const sched_param ordinary{};
  ::sched_setscheduler(0, SCHED_OTHER, &ordinary);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  const int nothing = ::open("/dev/null", O_RDWR | O_CLOEXEC);
  ::dup2(descriptors.input >= 0 ? descriptors.input : nothing, STDIN_FILENO);
  ::dup2(descriptors.output >= 0 ? descriptors.output : nothing, STDOUT_FILENO);
  ::dup2(errors, STDERR_FILENO);
  for (const int fd : descriptors.inherited) ::fcntl(fd, F_SETFD, 0);
  return true;
}

}  // namespace

std::string own_path_of(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

PerfProcess::PerfProcess(std::vector<std::string> arguments, const Descriptors& descriptors)
    : errors_(memory_file("perf-errors")) {
  arguments.insert(arguments.begin(), "perf");
  const pid_t parent = ::getpid();
  const SpawnResult child = spawn(
      std::move(arguments), [&] { return prepare_for_perf(descriptors, errors_.get(), parent); });
  if (!child.pid)
    fail_errno("cannot run perf, which Intel PT needs (Debian's package is linux-perf)");
  pid_ = *child.pid;
  handle_ = UniqueFd(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
  if (handle_) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
  fail("cannot open a descriptor for perf's process");
}

PerfProcess::~PerfProcess() {
  if (status_) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

bool PerfProcess::wait(int64_t timeout_ns) {
  if (status_) return true;
  if (!wait_readable(handle_.get(), timeout_ns)) return false;
  int status = 0;
  if (::waitpid(pid_, &status, 0) != pid_) fail_errno("cannot wait for perf");
  status_ = status;
  return true;
}

std::string PerfProcess::error_text() const {
  constexpr uint64_t kLongest = 600;
  const uint64_t size = file_size(errors_.get());
  Bytes last(std::min(size, kLongest));
  last.resize(read_at(errors_.get(), size - last.size(), last));
  std::vector<std::string> lines;
  for (const std::string_view line : split(as_text(last), '\n')) {
    if (!trim(line).empty()) lines.emplace_back(trim(line));
  }
  if (status_ && WIFSIGNALED(*status_)) {
    lines.push_back(fmt::format("(it died of signal {})", WTERMSIG(*status_)));
  }
  return lines.empty() ? "it gave no reason" : join(lines, " ");
}

}  // namespace microflow
