#include "collect/holder.h"

#include <csignal>
#include <system_error>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

constexpr int64_t kLongestWaitNs = kSecond;
constexpr int64_t kPollNs = 10 * kMillisecond;
constexpr uint32_t kMostCallsSkipped = 8;

constexpr const char* kNoSignal =
    "it catches or blocks SIGURG, SIGWINCH and SIGCHLD, and holding needs one that it ignores";

// One that the thread would ignore, so that it does no harm whatever becomes of the tracer.
std::optional<int> choose_signal(const Process& process, pid_t thread) {
  const std::string status =
      try_read_text(process.proc_path(fmt::format("task/{}/status", thread))).value_or("");
  const auto mask = [&](const char* key) {
    return parse_unsigned(field_value(status, key), 16).value_or(0);
  };
  for (const int signal : {SIGURG, SIGWINCH, SIGCHLD}) {
    if (((mask("SigCgt") | mask("SigBlk")) >> (signal - 1) & 1) == 0) return signal;
  }
  return std::nullopt;
}

}  // namespace

Holder::Result Holder::hold(const mf_ticket_event& ticket, const Process& process,
                            const std::function<bool()>& give_up, const WhileHeld& while_held) {
  const auto thread = static_cast<pid_t>(ticket.thread);
  const auto signal = choose_signal(process, thread);
  if (!signal) {
    obstacle_ = kNoSignal;
    return {};
  }
  const auto entries = shared(collector_.function(ticket.header.function).entries);
  const uint64_t entries_before = entries;
  if (const int error = tracer_.seize(thread, *signal); error != 0) {
    if (error != ESRCH) obstacle_ = "ptrace was refused: " + std::generic_category().message(error);
    return {0, tracer_.release()};
  }
  mf_hold& hold = collector_.control().hold;
  // The first call after our delay would too often be the first after a pause of the target's.
  const uint32_t skip = entries == entries_before ? 0 : random_() % kMostCallsSkipped;
  hold = {0,
          ticket.threshold,
          0,
          ticket.key,
          ticket.header.function,
          skip,
          static_cast<uint32_t>(*signal)};
  shared(hold.thread) = ticket.thread;

  std::optional<StoppedThread> stopped;
  const int64_t deadline_ns = monotonic_ns() + kLongestWaitNs;
  while (!stopped && tracer_.is_tracing() && !give_up() && monotonic_ns() < deadline_ns) {
    stopped = tracer_.await_stop(kPollNs);
  }
  const bool was_taken = shared(hold.thread).exchange(0) == 0;
  if (was_taken && !stopped) stopped = tracer_.await_stop(kPollNs);
  if (was_taken && stopped) while_held(shared(hold.sample), *stopped);
  const Tracer::Release release = tracer_.release();
  return {was_taken ? shared(hold.sample).load() : 0, release};
}

void check_can_hold(const Process& process) {
  const std::string tracer = process.status_field("TracerPid");
  if (!tracer.empty() && tracer != "0") {
    fail("cannot hold calls of process {}: process {} is tracing it already", process.pid(),
         tracer);
  }
  // The main thread may well block signals that the others take.
  constexpr uint64_t kUsable = 1U << (SIGURG - 1) | 1U << (SIGWINCH - 1) | 1U << (SIGCHLD - 1);
  const bool catches_all =
      (parse_unsigned(process.status_field("SigCgt"), 16).value_or(0) & kUsable) == kUsable;
  if (catches_all ||
      (process.status_field("Threads") == "1" && !choose_signal(process, process.pid()))) {
    fail("cannot hold calls of process {}: {}", process.pid(), kNoSignal);
  }
}

}  // namespace microflow
