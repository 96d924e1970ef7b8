#include "collect/tracer.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/clock.h"
#include "base/cpu_set.h"
#include "base/error.h"

namespace microflow {

// The recorder sends kSeize and then kRelease. The tracer answers with kSeized, perhaps kStopped,
// and kEnded.
struct Tracer::Message {
  enum Kind : int32_t { kSeize, kRelease, kSeized, kStopped, kEnded };

  Kind kind = kRelease;
  pid_t thread = 0;
  int signal = 0;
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
// For the stop to reach us and the release to reach the thread.
constexpr int64_t kWakeUpsNs = 150 * kMicrosecond;

void send_message(int fd, const Message& message) {
  ::send(fd, &message, sizeof message, MSG_NOSIGNAL);
}

std::optional<Message> receive_message(int fd) {
  Message message;
  if (::recv(fd, &message, sizeof message, 0) != sizeof message) return std::nullopt;
  return message;
}

// Whether `signal` has stopped the thread. False if the recorder spoke, or anything else happened.
bool await_own_stop(const Message& request, int child_signals) {
  const int64_t deadline_ns = monotonic_ns() + kLongestTraceNs;
  for (int64_t left_ns = 0; (left_ns = deadline_ns - monotonic_ns()) > 0;) {
    // Without WNOWAIT, a signal of the target's own would be lost if we died now.
    siginfo_t event{};
    if (::waitid(P_PID, request.thread, &event, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL) !=
        0)
      return false;
    if (event.si_pid != 0) return event.si_code == CLD_TRAPPED && event.si_status == request.signal;
    std::array<pollfd, 2> watched = {{{kChannel, POLLIN, 0}, {child_signals, POLLIN, 0}}};
    const timespec timeout = to_timespec(left_ns);
    ::ppoll(watched.data(), watched.size(), &timeout, nullptr);
    signalfd_siginfo ignored{};
    if (watched[0].revents != 0 ||
        (watched[1].revents != 0 && ::read(child_signals, &ignored, sizeof ignored) < 0))
      return false;
  }
  return false;
}

Tracer::Release trace(const Message& request, int child_signals, int64_t max_pause_ns) {
  const bool is_seized = ::ptrace(PTRACE_SEIZE, request.thread, nullptr, nullptr) == 0;
  send_message(kChannel, {.kind = Message::kSeized, .error = is_seized ? 0 : errno});
  if (!is_seized || !await_own_stop(request, child_signals)) return {monotonic_ns(), false};

  const int64_t deadline_ns =
      monotonic_ns() + std::max(max_pause_ns - kWakeUpsNs, max_pause_ns / 2);
  Message stop{.kind = Message::kStopped};
  if (::ptrace(PTRACE_GETREGS, request.thread, nullptr, &stop.stopped.general) != 0 ||
      ::ptrace(PTRACE_GETFPREGS, request.thread, nullptr, &stop.stopped.floating) != 0) {
    return {monotonic_ns(), false};
  }
  send_message(kChannel, stop);
  const bool was_in_time =
      wait_readable(kChannel, std::max<int64_t>(deadline_ns - monotonic_ns(), 0));
  // Passed on, in case it was someone else's after all. BPF has checked that it is ignored.
  ::ptrace(PTRACE_DETACH, request.thread, nullptr, request.signal);
  return {monotonic_ns(), was_in_time};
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
    while (const auto request = receive_message(kChannel)) {
      Message ended{.kind = Message::kEnded};
      std::thread([&] { ended.release = trace(*request, child_signals, max_pause_ns); }).join();
      send_message(kChannel, ended);
      receive_message(kChannel);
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
  if (!wait_readable(channel_.get(), timeout_ns)) {
    if (timeout_ns < kReplyNs) return std::nullopt;
    ::kill(pid_, SIGKILL);
  }
  auto message = receive_message(channel_.get());
  if (!message) fail("the process that holds calls has died or hung");
  if (message->kind == Message::kEnded) release_ = message->release;
  return message;
}

int Tracer::seize(pid_t thread, int signal) {
  release_.reset();
  send_message(channel_.get(), {.kind = Message::kSeize, .thread = thread, .signal = signal});
  return receive(kReplyNs).value().error;
}

std::optional<StoppedThread> Tracer::await_stop(int64_t timeout_ns) {
  const auto message = release_ ? std::nullopt : receive(timeout_ns);
  if (!message || message->kind != Message::kStopped) return std::nullopt;
  return message->stopped;
}

Tracer::Release Tracer::release() {
  send_message(channel_.get(), {.kind = Message::kRelease});
  while (!release_) receive(kReplyNs);
  return *release_;
}

}  // namespace microflow
