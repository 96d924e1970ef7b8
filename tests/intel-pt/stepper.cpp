#include "stepper.h"

#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"

namespace microflow {

std::vector<Step> step_through(const std::vector<std::string>& command, const Object& program,
                               uint64_t entry) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  const pid_t pid = ::fork();
  if (pid == 0) {
    ::dup2(::open("/dev/null", O_RDWR), STDIN_FILENO);
    ::dup2(STDIN_FILENO, STDOUT_FILENO);
    ::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
    ::execv(words[0], words.data());
    ::_exit(1);
  }
  user_regs_struct registers{};
  const auto await_trap = [&] {
    int status = 0;
    if (::waitpid(pid, &status, 0) != pid || !WIFSTOPPED(status) || WSTOPSIG(status) != SIGTRAP) {
      fail("{} did not stop at a trap", command[0]);
    }
    ::ptrace(PTRACE_GETREGS, pid, nullptr, &registers);
  };
  await_trap();
  ::ptrace(PTRACE_SETOPTIONS, pid, nullptr, PTRACE_O_EXITKILL);
  const uint64_t original = ::ptrace(PTRACE_PEEKTEXT, pid, entry, nullptr);
  ::ptrace(PTRACE_POKETEXT, pid, entry, (original & ~uint64_t{0xff}) | 0xcc);
  ::ptrace(PTRACE_CONT, pid, nullptr, nullptr);
  await_trap();
  registers.rip = entry;
  ::ptrace(PTRACE_SETREGS, pid, nullptr, &registers);
  ::ptrace(PTRACE_POKETEXT, pid, entry, original);

  std::vector<Step> steps;
  while (true) {
    const auto instruction = decode(program.file().code_from(registers.rip), registers.rip);
    if (!instruction) fail("it leaves the program for {:#x}", registers.rip);
    steps.push_back({*instruction, registers.rsp});
    if (registers.rsp > steps.front().stack_pointer) break;
    ::ptrace(PTRACE_SINGLESTEP, pid, nullptr, nullptr);
    await_trap();
  }
  ::kill(pid, SIGKILL);
  ::waitpid(pid, nullptr, 0);
  return steps;
}

}  // namespace microflow
