#include "tail/perf_process.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

[[noreturn]] void become_perf(char* const* arguments, const PerfProcess::Descriptors& descriptors,
                              int errors, pid_t parent, int report) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(1);
  // Ctrl-C is for us: we still need perf to finish its file.
  ::setpgid(0, 0);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  const int nothing = ::open("/dev/null", O_RDWR | O_CLOEXEC);
  ::dup2(descriptors.input >= 0 ? descriptors.input : nothing, STDIN_FILENO);
  ::dup2(descriptors.output >= 0 ? descriptors.output : nothing, STDOUT_FILENO);
  ::dup2(errors, STDERR_FILENO);
  for (const int fd : descriptors.inherited) ::fcntl(fd, F_SETFD, 0);
  ::execvp(arguments[0], arguments);
  const int error = errno;
  [[maybe_unused]] const ssize_t written = ::write(report, &error, sizeof error);
  ::_exit(1);
}

}  // namespace

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot create a pipe");
  read_end = UniqueFd(ends[0]);
  write_end = UniqueFd(ends[1]);
}

std::string own_path_of(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

PerfProcess::PerfProcess(std::vector<std::string> arguments, const Descriptors& descriptors)
    : errors_(memory_file("perf-errors")) {
  arguments.insert(arguments.begin(), "perf");
  std::vector<char*> words;
  words.reserve(arguments.size() + 1);
  for (std::string& word : arguments) words.push_back(word.data());
  words.push_back(nullptr);

  Pipe report;
  const pid_t parent = ::getpid();
  pid_ = ::fork();
  if (pid_ < 0) fail_errno("cannot start perf");
  if (pid_ == 0) {
    become_perf(words.data(), descriptors, errors_.get(), parent, report.write_end.get());
  }
  report.write_end.reset();
  handle_ = UniqueFd(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
  int error = errno;
  if (!handle_ || ::read(report.read_end.get(), &error, sizeof error) > 0) {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
    errno = error;
    fail_errno("cannot run perf, which Intel PT needs (Debian's package is linux-perf)");
  }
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

std::string PerfProcess::complaint() const {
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
