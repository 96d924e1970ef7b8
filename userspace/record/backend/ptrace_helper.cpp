#include "record/backend/ptrace_helper.h"

#include <elf.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "os/cpu_set.h"
#include "os/system_call.h"
#include "runner/system_call_table.h"

namespace microflow {

// The recorder sends kSeize, any number of kFollow, and kRelease. The tracer answers with kSeized,
// a kStopped for each stop that it hands over, and kEnded. If the tracing process is killed or
// cannot be started, kEnded may come alone.
struct Tracer::Message {
  enum Kind : int32_t { kSeize, kFollow, kRelease, kSeized, kStopped, kEnded };

  Kind kind = kRelease;
  pid_t thread = 0;
  int signal = 0;
  int cpu = 0;
  int system_call = 0;
  int error = 0;
  Release release;
  StoppedThread stopped;
};

namespace {

using Message = Tracer::Message;

constexpr int kChannel = 3;
// A recorder that has been stopped must not leave a thread traced either.
constexpr int64_t kLongestTraceNs = 2 * kSecond;
constexpr int64_t kReplyNs = 5 * kSecond;
// Taken off the pause limit, to allow for the time that news of the stop takes to reach us and that
// the release takes to reach the thread.
constexpr int64_t kWakeUpsNs = 150 * kMicrosecond;
// How late the tracing process may be before the kernel kills it.
constexpr int64_t kLatenessNs = 5 * kMillisecond;
constexpr int64_t kNudgePeriodNs = 100 * kMillisecond;
constexpr int kMostPendingSignals = 16;
constexpr size_t kTraceStackSize = 256 << 10;

// The state of one hold. The tracing child shares this, like all its memory, with the helper.
struct HoldTrace {
  Message request;
  int child_signals = -1;
  int64_t max_pause_ns = 0;
  pid_t parent = 0;
  timer_t kill_timer{};
  int64_t kill_time_ns = 0;
  int64_t paused_ns = 0;  // in all stops that are over
  // As it stands, so that it is right if the tracing process is killed.
  Tracer::Release release{.was_let_go = true};
};

bool create_kill_timer(HoldTrace& trace) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  return ::timer_create(CLOCK_MONOTONIC, &event, &trace.kill_timer) == 0;
}

void set_kill_timer(HoldTrace& trace, int64_t time_ns) {
  const itimerspec setting{.it_value = to_timespec(time_ns)};
  ::timer_settime(trace.kill_timer, TIMER_ABSTIME, &setting, nullptr);
  trace.kill_time_ns = time_ns;
}

// The thread can stop at any moment once it is seized, so the timer runs while we wait for it too.
int64_t waiting_limit_ns(const HoldTrace& trace) {
  return std::max(trace.max_pause_ns, 2 * kLatenessNs);
}

void send_message(int fd, const Message& message) {
  ::send(fd, &message, sizeof message, MSG_NOSIGNAL);
}

std::optional<Message> receive_message(int fd) {
  Message message;
  if (::recv(fd, &message, sizeof message, 0) != sizeof message) return std::nullopt;
  return message;
}

// Whether the thread has stopped with that status. False if the recorder spoke, or anything else
// happened.
bool await_stop_with(HoldTrace& trace, int status) {
  const Message& request = trace.request;
  const int child_signals = trace.child_signals;
  const int64_t deadline_ns = monotonic_ns() + kLongestTraceNs;
  for (int64_t left_ns = 0; (left_ns = deadline_ns - monotonic_ns()) > 0;) {
    // Without WNOWAIT, a signal of the target's own would be lost if we died now.
    siginfo_t event{};
    if (::waitid(P_PID, request.thread, &event, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL) !=
        0)
      return false;
    if (event.si_pid != 0) {
      trace.release.was_signalled = event.si_code != CLD_TRAPPED || event.si_status != status;
      return !trace.release.was_signalled;
    }
    std::array<pollfd, 2> watched = {{{kChannel, POLLIN, 0}, {child_signals, POLLIN, 0}}};
    set_kill_timer(trace, monotonic_ns() + waiting_limit_ns(trace));
    const timespec timeout = to_timespec(std::min(left_ns, waiting_limit_ns(trace) / 2));
    ::ppoll(watched.data(), watched.size(), &timeout, nullptr);
    signalfd_siginfo ignored{};
    if (watched[0].revents != 0 ||
        (watched[1].revents != 0 && ::read(child_signals, &ignored, sizeof ignored) < 0))
      return false;
  }
  return false;
}

// Hands a stopped thread over to the recorder. Returns its request, or nothing at the deadline.
std::optional<Message> hand_over_stop(HoldTrace& trace, Message stop, int64_t stopped_ns) {
  const int64_t limit_ns = std::max(trace.max_pause_ns - kWakeUpsNs, trace.max_pause_ns / 2);
  const int64_t deadline_ns = stop.stopped.deadline_ns = stopped_ns + limit_ns - trace.paused_ns;
  set_kill_timer(trace, std::max(deadline_ns, stopped_ns) + kLatenessNs);
  send_message(kChannel, stop);
  Message request;
  // A request to release is left for the parent to read.
  if (!wait_readable(kChannel, std::max<int64_t>(deadline_ns - monotonic_ns(), 0)) ||
      ::recv(kChannel, &request, sizeof request, MSG_PEEK) != sizeof request)
    return std::nullopt;
  if (request.kind == Message::kFollow) receive_message(kChannel);
  trace.paused_ns += monotonic_ns() - stopped_ns;
  return request;
}

// Takes the thread, which has been resumed, through system calls for as long as the recorder asks.
// Returns the recorder's request to release it, nothing at the deadline, and otherwise kEnded.
std::optional<Message> follow_system_calls(HoldTrace& trace, Message request) {
  const pid_t thread = trace.request.thread;
  Tracer::Release& release = trace.release;
  for (Message stop{.kind = Message::kStopped};; ::ptrace(PTRACE_SYSCALL, thread, nullptr, 0)) {
    user_regs_struct& registers = stop.stopped.general;
    if (!await_stop_with(trace, kSystemCallStop)) break;
    const int64_t entered_ns = monotonic_ns();
    if (::ptrace(PTRACE_GETREGS, thread, nullptr, &registers) != 0) break;
    const auto number = static_cast<int>(registers.orig_rax);
    const bool is_unseen = runner::reads_clock(number) || runner::is_uprobe_system_call(number);
    if (number != request.system_call && !is_unseen && !runner::synchronises(number)) break;

    const int64_t resumed_ns = monotonic_ns();
    trace.paused_ns += resumed_ns - entered_ns;
    if (::ptrace(PTRACE_SYSCALL, thread, nullptr, 0) != 0 ||
        !await_stop_with(trace, kSystemCallStop))
      break;
    const int64_t returned_ns = monotonic_ns();
    if (is_unseen) continue;
    if (::ptrace(PTRACE_GETREGS, thread, nullptr, &registers) != 0) break;
    const auto next = hand_over_stop(trace, stop, returned_ns);
    release.running_ns += returned_ns - resumed_ns;
    release.system_call_ns += monotonic_ns() - entered_ns;
    if (!next || next->kind != Message::kFollow) return next;
    request = *next;
  }
  return Message{.kind = Message::kEnded};
}

// The kernel stops a seized thread as soon as SIGCONT is sent to it, even if it blocks that. The
// signal is then unblocked and taken, with no instruction run, so that it does not stay pending.
bool await_continue_signal(HoldTrace& trace) {
  const pid_t thread = trace.request.thread;
  uint64_t blocked = 0;
  if (!await_stop_with(trace, SIGTRAP | PTRACE_EVENT_STOP << 8) ||
      ::ptrace(PTRACE_GETSIGMASK, thread, sizeof blocked, &blocked) != 0)
    return false;
  // Otherwise it was sent to the whole process, by somebody else.
  const __ptrace_peeksiginfo_args all_pending{0, 0, kMostPendingSignals};
  std::array<siginfo_t, kMostPendingSignals> pending{};
  ::ptrace(PTRACE_PEEKSIGINFO, thread, &all_pending, pending.data());
  if (std::ranges::count(pending, SIGCONT, &siginfo_t::si_signo) == 0) return false;
  const uint64_t meanwhile = blocked & ~(uint64_t{1} << (SIGCONT - 1));
  ::ptrace(PTRACE_SETSIGMASK, thread, sizeof meanwhile, &meanwhile);
  ::ptrace(PTRACE_CONT, thread, nullptr, 0);
  // The thread stops again at once, so this does not listen for the recorder.
  siginfo_t event{};
  ::waitid(P_PID, thread, &event, WSTOPPED | WEXITED | WNOWAIT | __WALL);
  ::ptrace(PTRACE_SETSIGMASK, thread, sizeof blocked, &blocked);
  trace.release.was_signalled = event.si_code != CLD_TRAPPED || event.si_status != SIGCONT;
  return !trace.release.was_signalled;
}

bool read_wide_registers(pid_t thread, WideRegisters& wide) {
  // The start of the XSAVE area, which is the same on every CPU.
  struct {
    user_fpregs_struct legacy;
    std::array<uint64_t, 8> header;
    decltype(wide.upper_halves) upper_halves;
  } area{};
  iovec room{&area, sizeof area};
  if (::ptrace(PTRACE_GETREGSET, thread, NT_X86_XSTATE, &room) != 0 &&
      ::ptrace(PTRACE_GETFPREGS, thread, nullptr, &area.legacy) != 0)
    return false;
  wide = {load<WideRegisters::Legacy>(bytes_of(area.legacy)).value(), area.upper_halves};
  return true;
}

void seize_and_hold(HoldTrace& trace) {
  const Message& request = trace.request;
  Tracer::Release& release = trace.release;
  bool is_seized = false;
  if (create_kill_timer(trace)) {
    set_kill_timer(trace, monotonic_ns() + waiting_limit_ns(trace));
    // Without the option, a tracer that died during a system call's stop would leave the thread a
    // SIGTRAP.
    is_seized = ::ptrace(PTRACE_SEIZE, request.thread, nullptr, PTRACE_O_TRACESYSGOOD) == 0;
  }
  send_message(kChannel, {.kind = Message::kSeized, .error = is_seized ? 0 : errno});
  const bool is_continue = request.signal == SIGCONT;
  if (!is_seized ||
      !(is_continue ? await_continue_signal(trace) : await_stop_with(trace, request.signal)))
    return;

  const int64_t stopped_ns = monotonic_ns();
  Message stop{.kind = Message::kStopped};
  if (::ptrace(PTRACE_GETREGS, request.thread, nullptr, &stop.stopped.general) != 0 ||
      !read_wide_registers(request.thread, stop.stopped.wide)) {
    return;
  }
  std::optional<Message> answer = hand_over_stop(trace, stop, stopped_ns);
  const bool follows = answer && answer->kind == Message::kFollow;
  // The signal is passed on, in case it was someone else's. BPF has checked that it is ignored.
  ::ptrace(follows ? PTRACE_SYSCALL : PTRACE_DETACH, request.thread, nullptr,
           is_continue ? 0 : request.signal);
  release.first_stop_end_ns = monotonic_ns();
  if (follows) {
    answer = follow_system_calls(trace, *answer);
    // Otherwise the thread may be stopped by a signal of its own, which a detach would discard.
    // The exit of this process releases it and delivers that.
    if (!answer || answer->kind == Message::kRelease)
      ::ptrace(PTRACE_DETACH, request.thread, nullptr, 0);
  }
  release.was_let_go = !answer;
  release.was_in_time = answer && answer->kind == Message::kRelease;
}

int run_tracing_process(void* argument) {
  HoldTrace& trace = *static_cast<HoldTrace*>(argument);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() == trace.parent) seize_and_hold(trace);
  return 0;
}

// Returns the kEnded message. The child shares our memory and descriptors, so that it starts and
// ends as quickly as a thread would, but SIGKILL ends it alone.
Message trace_in_child(HoldTrace trace, std::vector<char>& stack) {
  const pid_t child = ::clone(run_tracing_process, stack.data() + stack.size(),
                              CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, &trace);
  const int error = child < 0 ? errno : 0;
  if (child > 0) ::waitpid(child, nullptr, 0);
  if (trace.release.first_stop_end_ns == 0)
    trace.release.first_stop_end_ns = std::min(trace.kill_time_ns, monotonic_ns());
  return {.kind = Message::kEnded, .error = error, .release = trace.release};
}

[[noreturn]] void serve(int channel, int64_t max_pause_ns) {
  ::setsid();
  ::prctl(PR_SET_NAME, "microflow-hold");
  ::dup2(channel, kChannel);
  ::close_range(0, kChannel - 1, 0);
  ::close_range(kChannel + 1, ~0U, 0);
  try_run_at_real_time_priority();
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTSTP, SIGTTIN, SIGTTOU}) sigaddset(&signals, signal);
  ::sigprocmask(SIG_SETMASK, &signals, nullptr);
  const int child_signals = ::signalfd(-1, &signals, SFD_NONBLOCK);
  try {
    std::vector<char> stack(kTraceStackSize);
    while (const auto request = receive_message(kChannel)) {
      try_set_affinity(0, {request->cpu});
      send_message(kChannel,
                   trace_in_child({*request, child_signals, max_pause_ns, ::getpid()}, stack));
      // A request to follow may have crossed with the end of the trace.
      while (receive_message(kChannel).value_or(Message()).kind == Message::kFollow) {
      }
    }
  } catch (const std::exception&) {
    // The recorder sees the channel close.
  }
  ::_exit(0);
}

}  // namespace

Tracer::Tracer(int64_t max_pause_ns) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_errno("cannot create a socket");
  channel_ = UniqueFd(ends[0]);
  const UniqueFd other_end(ends[1]);
  pid_ = ::fork();
  if (pid_ < 0) fail_errno("cannot start the process that holds calls");
  if (pid_ == 0) serve(other_end.get(), max_pause_ns);
}

Tracer::~Tracer() {
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

std::optional<Message> Tracer::receive(int64_t timeout_ns) {
  // The time-out counts tries and not elapsed time, because the recorder may itself be stopped for
  // any length of time.
  for (int64_t tries = 0; !wait_readable(channel_.get(), std::min(timeout_ns, kNudgePeriodNs));
       ++tries) {
    if (timeout_ns < kReplyNs) return std::nullopt;
    // Whoever stopped all our processes may have continued only the recorder.
    ::kill(-pid_, SIGCONT);
    if (tries == kReplyNs / kNudgePeriodNs) ::kill(pid_, SIGKILL);
  }
  auto message = receive_message(channel_.get());
  if (!message) fail("the process that holds calls has died or hung");
  if (message->kind == Message::kEnded) release_ = message->release;
  return message;
}

int Tracer::seize(pid_t thread, int signal) {
  release_.reset();
  send_message(
      channel_.get(),
      {.kind = Message::kSeize, .thread = thread, .signal = signal, .cpu = ::sched_getcpu()});
  return receive(kReplyNs).value().error;
}

std::optional<StoppedThread> Tracer::await_stop(int64_t timeout_ns) {
  const auto message = release_ ? std::nullopt : receive(timeout_ns);
  if (!message || message->kind != Message::kStopped) return std::nullopt;
  return message->stopped;
}

void Tracer::follow(int number) {
  if (!release_) send_message(channel_.get(), {.kind = Message::kFollow, .system_call = number});
}

Tracer::Release Tracer::release() {
  send_message(channel_.get(), {.kind = Message::kRelease});
  while (!release_) receive(kReplyNs);
  return *release_;
}

bool Tracer::owns(pid_t tracer) const { return ::getsid(tracer) == pid_; }

}  // namespace microflow
