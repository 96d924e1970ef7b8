#include "collect/launch.h"

#include <elf.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"

namespace microflow {
namespace {

constexpr int kSignalledBase = 128;

struct ChildFailure {
  int error = 0;
  int in_ptrace = 0;
};

int shell_status(int status) {
  return WIFEXITED(status) ? WEXITSTATUS(status) : kSignalledBase + WTERMSIG(status);
}

uint64_t entry_point(pid_t pid) {
  const std::string text = try_read_text(fmt::format("/proc/{}/auxv", pid)).value_or("");
  const ByteView vector(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  for (size_t offset = 0; const auto pair = load<Elf64_auxv_t>(vector, offset);
       offset += sizeof *pair) {
    if (pair->a_type == AT_ENTRY) return pair->a_un.a_val;
  }
  fail("the command is not an x86-64 program");
}

[[noreturn]] void become_command(char* const* arguments, int report_fd) {
  ChildFailure failure;
  // In case we die while it is stopped at its exit.
  ::prctl(PR_SET_PDEATHSIG, SIGCONT);
  failure.in_ptrace = ::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0 ? 1 : 0;
  if (failure.in_ptrace == 0) ::execvp(arguments[0], arguments);
  failure.error = errno;
  [[maybe_unused]] const ssize_t written = ::write(report_fd, &failure, sizeof failure);
  ::_exit(1);
}

}  // namespace

LaunchedCommand::LaunchedCommand(const std::vector<std::string>& command,
                                 const std::function<void()>& prepare)
    : name_(command.front()) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot create a pipe");
  const UniqueFd report(ends[0]);
  UniqueFd child_end(ends[1]);
  pid_ = ::fork();
  if (pid_ < 0) fail_errno("cannot start {}", command.front());
  if (pid_ == 0 && prepare) prepare();
  if (pid_ == 0) become_command(arguments.data(), child_end.get());
  child_end.reset();
  held_ = true;
  try {
    ChildFailure failure;
    if (::read(report.get(), &failure, sizeof failure) > 0) {
      errno = failure.error;
      if (failure.in_ptrace != 0) fail_errno("cannot hold {} with ptrace; use -p", command.front());
      fail_errno("cannot run {}", command.front());
    }
    wait_for_trap();
    // If we die now, the command must not be left to meet our breakpoint.
    check(::ptrace(PTRACE_SETOPTIONS, pid_, nullptr, PTRACE_O_EXITKILL));
    run_to(entry_point(pid_));
  } catch (...) {
    kill_if_held();
    throw;
  }
}

LaunchedCommand::~LaunchedCommand() { kill_if_held(); }

void LaunchedCommand::kill_if_held() {
  if (!std::exchange(held_, false)) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void LaunchedCommand::wait_for_trap() {
  while (true) {
    int status = 0;
    if (::waitpid(pid_, &status, 0) < 0) fail_errno("cannot wait for {}", name_);
    if (!WIFSTOPPED(status)) {
      held_ = false;
      fail("{} ended with status {} while it was being loaded", name_, shell_status(status));
    }
    if (WSTOPSIG(status) == SIGTRAP) return;
    ::ptrace(PTRACE_CONT, pid_, nullptr, WSTOPSIG(status));
  }
}

void LaunchedCommand::check(int64_t result) const {
  if (result != 0) fail_errno("cannot hold {} at its start", name_);
}

user_regs_struct LaunchedCommand::registers() const {
  user_regs_struct registers{};
  check(::ptrace(PTRACE_GETREGS, pid_, nullptr, &registers));
  return registers;
}

void LaunchedCommand::run_to(uint64_t address) {
  const uint64_t original = ::ptrace(PTRACE_PEEKTEXT, pid_, address, nullptr);
  check(::ptrace(PTRACE_POKETEXT, pid_, address, (original & ~uint64_t{0xff}) | 0xcc));
  check(::ptrace(PTRACE_CONT, pid_, nullptr, nullptr));
  wait_for_trap();
  user_regs_struct stopped = registers();
  if (stopped.rip != address + 1)
    fail("{} trapped or ran another program while being loaded", name_);
  stopped.rip = address;
  check(::ptrace(PTRACE_SETREGS, pid_, nullptr, &stopped));
  check(::ptrace(PTRACE_POKETEXT, pid_, address, original));
}

uint64_t LaunchedCommand::call(uint64_t function, uint64_t argument) {
  constexpr uint64_t kStackAlignment = 256;
  const user_regs_struct before = registers();
  user_regs_struct entry = before;
  entry.rip = function;
  entry.rdi = argument;
  // Beyond the red zone, and as a call would leave it.
  entry.rsp = (before.rsp / kStackAlignment - 1) * kStackAlignment - sizeof before.rip;
  check(::ptrace(PTRACE_POKEDATA, pid_, entry.rsp, before.rip));
  check(::ptrace(PTRACE_SETREGS, pid_, nullptr, &entry));
  run_to(before.rip);
  const uint64_t result = registers().rax;
  check(::ptrace(PTRACE_SETREGS, pid_, nullptr, &before));
  return result;
}

void LaunchedCommand::release() {
  if (::ptrace(PTRACE_DETACH, pid_, nullptr, nullptr) != 0) fail_errno("cannot let the command go");
  held_ = false;
}

std::optional<int> LaunchedCommand::exit_status() {
  int status = 0;
  if (!exit_status_ && ::waitpid(pid_, &status, WNOHANG) == pid_)
    exit_status_ = shell_status(status);
  return exit_status_;
}

}  // namespace microflow
