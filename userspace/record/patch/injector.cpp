#include "record/patch/injector.h"

#include <linux/rseq.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <map>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "binary/x86/assembler.h"
#include "os/system_call.h"

namespace microflow {
namespace {

// A thread is kept for about half a millisecond at most.
constexpr size_t kCallsPerStop = 24;
constexpr int64_t kRestNs = 2 * kMillisecond;
constexpr int64_t kPatienceNs = 2 * kSecond;
constexpr int kInterruptStop = SIGTRAP | PTRACE_EVENT_STOP << 8;
// The kernel's own results for a system call that it will make again.
constexpr int64_t kRestart = -512;
constexpr int64_t kRestartUnlessHandled = -514;
constexpr int64_t kRestartWithTimeLeft = -516;

constexpr std::array kSaved = {kRax, kRdi, kRsi, kRdx, kR10, kR8, kR9, kRcx, kR11};

// What the tracing child is to do, and what came of it. The child shares our memory, and may only
// make system calls.
struct Injection {
  pid_t thread = 0;
  Address code;
  std::span<RemoteCall> calls;
  int error = 0;
};

// Returns the stop's status, or 0. The stop is not consumed, so that a signal is not lost if we
// die.
int await_stop(pid_t thread) {
  siginfo_t event{};
  ::waitid(P_PID, thread, &event, WSTOPPED | WEXITED | WNOWAIT | __WALL);
  return event.si_code == CLD_TRAPPED ? event.si_status : 0;
}

// The kernel would have to abort such a section, but it cannot tell once the thread is elsewhere.
bool is_in_rseq_section(pid_t thread, uint64_t instruction) {
  __ptrace_rseq_configuration registered{};
  if (::ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread, sizeof registered, &registered) <= 0 ||
      registered.rseq_abi_pointer == 0)
    return false;
  const auto word_at = [&](uint64_t address) -> uint64_t {
    return ::ptrace(PTRACE_PEEKDATA, thread, address, nullptr);
  };
  const uint64_t section = word_at(registered.rseq_abi_pointer + offsetof(rseq, rseq_cs));
  return section != 0 && instruction - word_at(section + offsetof(rseq_cs, start_ip)) <
                             word_at(section + offsetof(rseq_cs, post_commit_offset));
}

// Saves what injector_code() restores, and returns its address, or 0.
uint64_t save_on_stack(pid_t thread, user_regs_struct resumed) {
  constexpr uint64_t kSystemCallSize = 2;
  const auto result = static_cast<int64_t>(resumed.rax);
  if (static_cast<int64_t>(resumed.orig_rax) >= 0 && result <= kRestart &&
      result >= kRestartWithTimeLeft) {
    resumed.rax = result == kRestartWithTimeLeft ? SYS_restart_syscall : resumed.orig_rax;
    resumed.rip -= kSystemCallSize;
  }
  const std::array<uint64_t, kSaved.size() + 1> words = {
      resumed.rax, resumed.rdi, resumed.rsi, resumed.rdx, resumed.r10,
      resumed.r8,  resumed.r9,  resumed.rcx, resumed.r11, resumed.rip};
  const uint64_t lowest = resumed.rsp - kRedZoneSize - sizeof words;
  for (size_t index = 0; index < words.size(); ++index) {
    if (::ptrace(PTRACE_POKEDATA, thread, lowest + index * kWord, words.at(index)) != 0) return 0;
  }
  return lowest;
}

// Returns the status of the stop that the thread is left in.
int make_calls(Injection& injection, const user_regs_struct& original) {
  const pid_t thread = injection.thread;
  const uint64_t saved = save_on_stack(thread, original);
  if (saved == 0) return kInterruptStop;
  for (RemoteCall& call : injection.calls) {
    user_regs_struct registers = original;
    registers.rip = injection.code.value();
    registers.rsp = saved;
    registers.orig_rax = -1;
    registers.rax = call.number;
    std::tie(registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8,
             registers.r9) = std::tuple_cat(call.arguments);
    ::ptrace(PTRACE_SETREGS, thread, nullptr, &registers);
    for (int entry_and_exit = 0; entry_and_exit < 2; ++entry_and_exit) {
      ::ptrace(PTRACE_SYSCALL, thread, nullptr, 0);
      if (const int status = await_stop(thread); status != kSystemCallStop) return status;
    }
    if (::ptrace(PTRACE_GETREGS, thread, nullptr, &registers) == 0) call.result = registers.rax;
  }
  // Back to a stop like the first, after which the kernel itself restarts the thread's system call.
  ::ptrace(PTRACE_INTERRUPT, thread, nullptr, 0);
  ::ptrace(PTRACE_CONT, thread, nullptr, 0);
  return await_stop(thread);
}

int run_tracer(void* argument) {
  Injection& injection = *static_cast<Injection*>(argument);
  const pid_t thread = injection.thread;
  ::setsid();
  // If this process is stopped or frozen, its death releases the thread.
  sigevent death{};
  death.sigev_notify = SIGEV_SIGNAL;
  death.sigev_signo = SIGKILL;
  int timer = 0;
  const itimerspec limit{.it_value = to_timespec(kSecond)};
  if (::syscall(SYS_timer_create, CLOCK_MONOTONIC, &death, &timer) != 0 ||
      ::syscall(SYS_timer_settime, timer, 0, &limit, nullptr) != 0 ||
      ::ptrace(PTRACE_SEIZE, thread, nullptr, PTRACE_O_TRACESYSGOOD) != 0 ||
      ::ptrace(PTRACE_INTERRUPT, thread, nullptr, 0) != 0) {
    injection.error = errno;
    return 0;
  }
  int status = await_stop(thread);
  user_regs_struct original{};
  if (::ptrace(PTRACE_GETREGS, thread, nullptr, &original) != 0) return 0;
  // A few system calls, such as epoll_wait(), fail after any stop. Have them restarted like the
  // rest. close() has done its work even if it fails.
  if (static_cast<int64_t>(original.orig_rax) >= 0 && original.orig_rax != SYS_close &&
      static_cast<int64_t>(original.rax) == -EINTR) {
    original.rax = kRestartUnlessHandled;
    ::ptrace(PTRACE_SETREGS, thread, nullptr, &original);
  }
  if (status == kInterruptStop && !is_in_rseq_section(thread, original.rip)) {
    status = make_calls(injection, original);
    ::ptrace(PTRACE_SETREGS, thread, nullptr, &original);
  }
  ::ptrace(PTRACE_DETACH, thread, nullptr, status < NSIG ? status : 0);
  return 0;
}

// How much an interruption disturbs a thread, from its /proc/PID/syscall. Nothing if it could cut a
// transfer short.
std::optional<int> disturbance_of(std::string_view state) {
  constexpr std::array kResumedExactly = {SYS_futex,    SYS_nanosleep,     SYS_clock_nanosleep,
                                          SYS_poll,     SYS_ppoll,         SYS_select,
                                          SYS_pselect6, SYS_wait4,         SYS_waitid,
                                          SYS_pause,    SYS_rt_sigsuspend, SYS_restart_syscall};
  // Any time-out of these starts again.
  constexpr std::array kRestarted = {SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2,
                                     SYS_accept,     SYS_accept4,     SYS_rt_sigtimedwait,
                                     SYS_read,       SYS_readv};
  const std::vector<std::string_view> fields = split(trim(state), ' ');
  if (fields.front() == "running") return 2;
  const auto number = static_cast<int>(parse_unsigned(fields.front()).value_or(-1));
  if (std::ranges::count(kResumedExactly, number) > 0) return 0;
  if (std::ranges::count(kRestarted, number) > 0) return 1;
  const size_t flags = number == SYS_recvfrom ? 4 : number == SYS_recvmsg ? 3 : fields.size();
  if (flags < fields.size() &&
      (parse_unsigned(fields[flags].substr(2), 16).value_or(MSG_WAITALL) & MSG_WAITALL) == 0)
    return 1;
  return std::nullopt;
}

void check_thread(const Process& process, pid_t thread) {
  const std::string status =
      try_read_text(process.proc_path(fmt::format("task/{}/status", thread))).value_or("");
  if (parse_unsigned(field_value(status, "Seccomp")).value_or(0) != 0)
    fail("process {} has a seccomp filter, which might kill it for an mmap()", process.pid());
  if (field_value(status, "x86_Thread_features").find("shstk") != std::string_view::npos)
    fail("process {} has a shadow stack", process.pid());
}

// Threads that have been tried without success come last.
std::optional<pid_t> choose_thread(const Process& process, const std::map<pid_t, int>& tries) {
  std::optional<pid_t> best;
  std::pair<int, int> least_cost;
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry(process.proc_path("task"), ignored), end;
       entry != end && (!best || least_cost != std::pair(0, 0)); entry.increment(ignored)) {
    const auto thread =
        static_cast<pid_t>(parse_unsigned(entry->path().filename().native()).value_or(0));
    const auto disturbance = disturbance_of(try_read_text(entry->path() / "syscall").value_or("-"));
    if (!disturbance) continue;
    const std::pair cost(tries.contains(thread) ? tries.at(thread) : 0, *disturbance);
    if (best && cost >= least_cost) continue;
    best = thread;
    least_cost = cost;
  }
  return best;
}

}  // namespace

Bytes injector_code() {
  Assembler code;
  code.emit(Mnemonic::kSyscall);
  for (const Register saved : kSaved) code.emit(Mnemonic::kPop, {saved});
  return code.emit(Mnemonic::kRet, {int64_t{kRedZoneSize}}).code();
}

void check_can_inject(const Process& process) { check_thread(process, process.pid()); }

void make_remote_calls(const Process& process, Address code, std::span<RemoteCall> calls) {
  std::vector<char> stack(64 << 10);
  const ProgramImage image(process);
  std::map<pid_t, int> tries;
  std::string obstacle = "each is in a system call that an interruption could cut short";
  for (int64_t deadline_ns = monotonic_ns() + kPatienceNs; !calls.empty();) {
    const auto thread = choose_thread(process, tries);
    if (process.has_exited() || !image.is_current())
      fail("process {} has ended, or begun another program", process.pid());
    if (thread) {
      check_thread(process, *thread);
      Injection injection{*thread, code, calls.first(std::min(calls.size(), kCallsPerStop))};
      const pid_t child = ::clone(run_tracer, stack.data() + stack.size(),
                                  CLONE_VM | CLONE_VFORK | SIGCHLD, &injection);
      if (child < 0) fail_errno("cannot start a process");
      ::waitpid(child, nullptr, 0);
      obstacle = injection.error != 0 ? std::generic_category().message(injection.error)
                                      : "it is stopped, or signals keep arriving";
      calls.front().result ? deadline_ns = monotonic_ns() + kPatienceNs : ++tries[*thread];
      while (!calls.empty() && calls.front().result) calls = calls.subspan(1);
    }
    if (monotonic_ns() > deadline_ns) {
      fail("no thread of process {} could be interrupted in {}: {}", process.pid(),
           format_duration(kPatienceNs), obstacle);
    }
    if (!calls.empty()) sleep_ns(kRestNs);
  }
}

}  // namespace microflow
