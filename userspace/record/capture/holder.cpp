#include "record/capture/holder.h"

#include <algorithm>
#include <csignal>
#include <system_error>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "os/system_call.h"

namespace microflow {
namespace {

constexpr int64_t kLongestWaitNs = kSecond;
constexpr int64_t kPollNs = 10 * kMillisecond;
constexpr uint32_t kMostCallsSkipped = 8;

constexpr const char* kNoSignal =
    "it catches SIGCONT, and catches or blocks SIGURG, SIGWINCH and SIGCHLD, and holding needs one "
    "that it ignores";
constexpr const char* kBlocksInCalls =
    "the thread catches SIGCONT, and blocks other signals while it makes the call";
constexpr const char* kBlocksOrIsIdle =
    "either other threads made the calls that followed, or the chosen thread blocks signals while "
    "it makes them";
constexpr const char* kNoFurtherCall =
    "a hold takes one of the chosen thread's next few calls, and too few came while the probes "
    "were in and within a second";
constexpr const char* kTraceEnded =
    "the chosen thread got a signal of its own or ended before its next call, or the process that "
    "holds calls could not run";
constexpr const char* kThreadGone = "the chosen thread had ended already";

// Chooses a signal that the thread ignores, so that it does no harm even if the tracer dies.
// SIGCONT works even while it is blocked, but it is the last choice, because it would cancel a
// SIGSTOP that came in the same microsecond.
std::optional<int> choose_signal(const Process& process, pid_t thread, bool may_be_blocked) {
  const std::string status =
      try_read_text(process.proc_path(fmt::format("task/{}/status", thread))).value_or("");
  const auto is_in = [&](const char* key, int signal) {
    return (parse_unsigned(field_value(status, key), 16).value_or(0) >> (signal - 1) & 1) != 0;
  };
  const bool can_continue = !is_in("SigCgt", SIGCONT);
  for (const int signal : {SIGURG, SIGWINCH, SIGCHLD}) {
    if (!is_in("SigCgt", signal) && !is_in("SigBlk", signal) && !(may_be_blocked && can_continue))
      return signal;
  }
  return can_continue ? std::optional(SIGCONT) : std::nullopt;
}

}  // namespace

std::optional<SystemCall> HeldThread::run_through(int number) {
  // The kernel's own codes for a system call that a signal has interrupted, and that it will redo.
  constexpr int64_t kFirstRestartCode = -516;
  constexpr int64_t kLastRestartCode = -512;
  const int64_t deadline_ns = monotonic_ns() + kLongestWaitNs;
  // The thread may meet a rival for a lock, which its replay does not.
  do {
    tracer_.follow(number);
    std::optional<StoppedThread> next;
    while (!(next = tracer_.await_stop(kPollNs)) && tracer_.is_tracing() && !is_over_()) {
      if (monotonic_ns() < deadline_ns) continue;
      interruption_ =
          fmt::format("it waited for more than the limit of {} in or before the system call {}",
                      format_duration(kLongestWaitNs), system_call_name(number));
      break;
    }
    if (!next || is_over_()) return std::nullopt;
    stopped_ = *next;
  } while (static_cast<int>(stopped_.general.orig_rax) != number);

  const user_regs_struct& registers = stopped_.general;
  const auto result = static_cast<int64_t>(registers.rax);
  if (result == -EINTR || (result >= kFirstRestartCode && result <= kLastRestartCode)) {
    interruption_ = kSignalledInCall;
    return std::nullopt;
  }
  return SystemCall{
      number,
      {registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9},
      result};
}

Holder::Result Holder::hold(const HoldTicket& ticket, const Process& process,
                            const std::function<bool()>& give_up, const WhileHeld& while_held) {
  const pid_t thread = ticket.thread;
  const auto signal = choose_signal(process, thread, may_block_signals_);
  if (!signal) {
    ++obstacles_[kNoSignal];
    return {};
  }
  const auto entries = [&] { return samples_.entries(ticket.function); };
  const uint64_t entries_before = entries();
  auto& bad_luck = bad_luck_[ticket.function];
  if (const int error = tracer_.seize(thread, *signal); error != 0) {
    ++(error == ESRCH
           ? bad_luck[kThreadGone]
           : obstacles_["it could not be traced: " + std::generic_category().message(error)]);
    return {0, tracer_.release()};
  }
  // If the function is busy, skip a random number of calls. Otherwise the held call would too often
  // be the first after one of the target's idle periods, which is not typical.
  const uint32_t skip = entries() == entries_before || !ticket.resemblance.empty()
                            ? 0
                            : random_() % kMostCallsSkipped;
  samples_.request_hold(ticket, skip, *signal);
  const uint64_t entries_when_armed = entries();

  std::optional<StoppedThread> stopped;
  const int64_t deadline_ns = monotonic_ns() + kLongestWaitNs;
  while (!stopped && tracer_.is_tracing() && !give_up() && monotonic_ns() < deadline_ns) {
    stopped = tracer_.await_stop(kPollNs);
  }
  // Allow for one extra call, which may have been entering just as BPF was given the request.
  const bool were_calls_passed_over = entries() > entries_when_armed + skip + 1;
  const bool was_cut_short = !tracer_.is_tracing();
  const HoldOutcome outcome = samples_.end_hold_request();
  const bool was_taken = outcome.was_claimed;
  if (was_taken && !stopped) stopped = tracer_.await_stop(kPollNs);
  if (was_taken && stopped) {
    const uint64_t id = samples_.end_hold_request().sample;
    HeldThread held(tracer_, *stopped, [&] {
      samples_.read(0);
      const Sample* sample = samples_.find(id);
      return sample == nullptr || sample->returned_ns != 0;
    });
    while_held(id, held);
  }
  const Tracer::Release release = tracer_.release();
  if (was_taken) {
    held_functions_.insert(ticket.function);
    return {samples_.end_hold_request().sample, release};
  }
  if (!ticket.resemblance.empty()) return {0, release};
  if (was_cut_short) {
    ++bad_luck[kTraceEnded];
  } else if (were_calls_passed_over && outcome.calls_to_skip == 0) {
    // BPF passed calls over, so the signal may be blocked during them. /proc showed the thread's
    // mask only at one moment.
    const bool is_sure = process.status_field("Threads") == "1" && may_block_signals_;
    ++bad_luck[is_sure ? kBlocksInCalls : kBlocksOrIsIdle];
    may_block_signals_ = true;
  } else {
    ++bad_luck[kNoFurtherCall];
  }
  return {0, release};
}

std::string Holder::obstacle() const {
  std::map<std::string, uint64_t> counts = obstacles_;
  for (const auto& [function, reasons] : bad_luck_) {
    if (held_functions_.contains(function)) continue;
    for (const auto& [reason, count] : reasons) counts[reason] += count;
  }
  std::multimap<uint64_t, std::string, std::greater<>> ranked;
  for (const auto& [reason, count] : counts) ranked.emplace(count, reason);
  std::vector<std::string> parts;
  for (const auto& [count, reason] : ranked)
    parts.push_back(fmt::format("{} ({})", reason, count_of(count, "attempt")));
  return join(parts, "; ");
}

void check_can_hold(const Process& process) {
  const std::string tracer = process.status_field("TracerPid");
  if (!tracer.empty() && tracer != "0") {
    fail("cannot hold calls of process {}: process {} is tracing it already", process.pid(),
         tracer);
  }
  // The main thread may well block signals that the others take.
  constexpr uint64_t kUsable =
      1U << (SIGCONT - 1) | 1U << (SIGURG - 1) | 1U << (SIGWINCH - 1) | 1U << (SIGCHLD - 1);
  const bool catches_all =
      (parse_unsigned(process.status_field("SigCgt"), 16).value_or(0) & kUsable) == kUsable;
  const auto always_blocks = [&] {
    constexpr int kLooks = 50;
    for (int look = 0; look < kLooks; ++look, sleep_ns(kMillisecond)) {
      if (choose_signal(process, process.pid(), false)) return false;
    }
    return true;
  };
  if (catches_all || (process.status_field("Threads") == "1" && always_blocks())) {
    fail("cannot hold calls of process {}: {}", process.pid(), kNoSignal);
  }
}

}  // namespace microflow
