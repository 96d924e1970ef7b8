#include "base/temporary_name.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <random>

#include "base/error.h"

namespace microflow {
namespace {

// A signal handler reads these, so they cannot be in a container that allocates or locks.
std::array<std::atomic<const char*>, 8> names_to_remove;
std::atomic<pid_t> owner_of_names;

void remove_names_and_die(int signal) {
  // A forked child inherits this handler, but must not remove its parent's files.
  if (::getpid() == owner_of_names) {
    for (const std::atomic<const char*>& slot : names_to_remove) {
      if (const char* name = slot) ::unlink(name);
    }
  }
  std::signal(signal, SIG_DFL);
  ::raise(signal);
}

// A signal that is ignored, as SIGHUP is under `nohup`, stays ignored.
void catch_fatal_signals() {
  owner_of_names = ::getpid();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU, SIGXFSZ}) {
    struct sigaction action {};
    if (::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL)
      std::signal(signal, remove_names_and_die);
  }
}

}  // namespace

TemporaryName::TemporaryName(const std::string& path) {
  do {
    name_ = fmt::format("{}.{:08x}", path, std::random_device()());
  } while (::access(c_str(), F_OK) == 0);
  catch_fatal_signals();
  for (std::atomic<const char*>& slot : names_to_remove) {
    const char* empty = nullptr;
    if (!slot.compare_exchange_strong(empty, c_str())) continue;
    slot_ = &slot;
    return;
  }
  fail("cannot create {}: {} files are being written already", path, names_to_remove.size());
}

TemporaryName::~TemporaryName() {
  ::unlink(c_str());
  *slot_ = nullptr;
}

}  // namespace microflow
