#include "os/stop_signals.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

// perf runs us as a child and forwards no signals, so we treat its death as SIGTERM. Any other
// parent may exit without stopping us, as a shell does after `nohup`.
void stop_when_perf_dies() {
  const pid_t parent = ::getppid();
  const std::string program = try_read_link(fmt::format("/proc/{}/exe", parent)).value_or("");
  const std::string_view name = base_name(program);
  if (name != "perf" && !name.starts_with("perf_")) return;
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (::getppid() != parent) ::kill(::getpid(), SIGTERM);
}

}  // namespace

StopSignals::StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGTSTP);
  // A blocked signal is queued even if it is ignored, which would defeat `nohup`.
  struct sigaction hang_up {};
  ::sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
  fd_ = UniqueFd(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd_) fail_errno("cannot receive signals");
  // With these two blocked, the write that would raise them fails with an error instead.
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  // And writing to the terminal from the background must not stop us.
  sigaddset(&signals, SIGTTOU);
  ::pthread_sigmask(SIG_BLOCK, &signals, &before_);
  stop_when_perf_dies();
}

StopSignals::~StopSignals() {
  ::prctl(PR_SET_PDEATHSIG, 0);
  // Discard signals that arrived while the recording was being finished. They asked for a stop that
  // has already happened.
  sigset_t pending;
  const timespec no_wait{};
  ::sigpending(&pending);
  while (::sigtimedwait(&pending, nullptr, &no_wait) > 0) {
  }
  ::pthread_sigmask(SIG_SETMASK, &before_, nullptr);
}

void StopSignals::suspend() {
  sigset_t signal;
  sigemptyset(&signal);
  sigaddset(&signal, SIGTSTP);
  ::raise(SIGTSTP);
  ::pthread_sigmask(SIG_UNBLOCK, &signal, nullptr);
  ::pthread_sigmask(SIG_BLOCK, &signal, nullptr);
}

StopSignals::Event StopSignals::wait(int64_t timeout_ns, int other_fd) {
  std::array<pollfd, 2> watched = {{{fd_.get(), POLLIN, 0}, {other_fd, POLLIN, 0}}};
  const timespec timeout = to_timespec(std::max<int64_t>(timeout_ns, 0));
  ::ppoll(watched.data(), watched.size(), &timeout, nullptr);
  signalfd_siginfo signal{};
  if (watched[0].revents != 0 && ::read(fd_.get(), &signal, sizeof signal) > 0) {
    return signal.ssi_signo == SIGTSTP ? Event::kSuspend : Event::kStop;
  }
  return watched[1].revents != 0 ? Event::kOtherFd : Event::kNone;
}

}  // namespace microflow
