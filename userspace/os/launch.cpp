#include "os/launch.h"

#include <elf.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <tuple>

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"
#include "os/spawn.h"

namespace microflow {
namespace {

constexpr int kSignalledBase = 128;

int shell_status(int status) {
  return WIFEXITED(status) ? WEXITSTATUS(status) : kSignalledBase + WTERMSIG(status);
}

}  // namespace

std::optional<uint64_t> entry_point_in(pid_t pid) {
  const std::string text = try_read_text(fmt::format("/proc/{}/auxv", pid)).value_or("");
  const ByteView vector(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  for (size_t offset = 0; const auto pair = load<Elf64_auxv_t>(vector, offset);
       offset += sizeof *pair) {
    if (pair->a_type == AT_ENTRY) return pair->a_un.a_val;
  }
  return std::nullopt;
}

LaunchedCommand::LaunchedCommand(const std::vector<std::string>& command,
                                 const std::function<void()>& prepare)
    : name_(command.front()) {
  const SpawnResult child = spawn(command, [&] {
    if (prepare) prepare();
    // The recorder may stop the command as it exits. If the recorder then dies, this resumes it.
    ::prctl(PR_SET_PDEATHSIG, SIGCONT);
    return ::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0;
  });
  if (child.has_preparation_failed) fail_errno("cannot hold {} with ptrace; use -p", name_);
  if (!child.pid) fail_errno("cannot run {}", name_);
  pid_ = *child.pid;
  held_ = true;
  try {
    wait_for_trap();
    // If we die while our breakpoint is in place, the command must be killed and not run into it.
    check(::ptrace(PTRACE_SETOPTIONS, pid_, nullptr, PTRACE_O_EXITKILL));
    const auto entry_point = entry_point_in(pid_);
    if (!entry_point) fail("the command is not an x86-64 program");
    run_to(*entry_point);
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
  // Skip the red zone, and align rsp as it would be just after a call instruction.
  entry.rsp = (before.rsp / kStackAlignment - 1) * kStackAlignment - sizeof before.rip;
  check(::ptrace(PTRACE_POKEDATA, pid_, entry.rsp, before.rip));
  check(::ptrace(PTRACE_SETREGS, pid_, nullptr, &entry));
  run_to(before.rip);
  const uint64_t result = registers().rax;
  check(::ptrace(PTRACE_SETREGS, pid_, nullptr, &before));
  return result;
}

int64_t LaunchedCommand::system_call(uint64_t instruction, int number,
                                     const std::array<uint64_t, 6>& arguments) {
  constexpr uint64_t kInstructionSize = 2;
  const user_regs_struct before = registers();
  user_regs_struct entry = before;
  entry.rip = instruction;
  entry.rax = number;
  std::tie(entry.rdi, entry.rsi, entry.rdx, entry.r10, entry.r8, entry.r9) =
      std::tuple_cat(arguments);
  check(::ptrace(PTRACE_SETREGS, pid_, nullptr, &entry));
  run_to(instruction + kInstructionSize);
  const auto result = static_cast<int64_t>(registers().rax);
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
