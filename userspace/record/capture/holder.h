// Stops a thread at the entry of one call.
//
// To keep threads traced only briefly, a sampled call is not itself held. It is a ticket: its
// thread is seized, and one of that thread's next few calls is held in its place.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>

#include "os/process.h"
#include "record/backend/ptrace_helper.h"
#include "record/backend/sample_source.h"

namespace microflow {

inline constexpr const char* kSignalledInCall = "its thread got a signal during the call";

// A thread that is stopped within a call.
class HeldThread {
 public:
  // `is_over` says whether the call has returned.
  HeldThread(Tracer& tracer, const StoppedThread& at_entry, std::function<bool()> is_over)
      : tracer_(tracer), stopped_(at_entry), is_over_(std::move(is_over)) {}

  const StoppedThread& stopped() const { return stopped_; }
  int64_t deadline_ns() const { return stopped_.deadline_ns; }
  // Lets the thread make its next system call, which should be `number`, and stops it again.
  // Returns that call, without its data; or nothing, if the thread has not made it.
  std::optional<SystemCall> run_through(int number);
  // Why it has not, unless it took another path or was let go.
  const std::string& interruption() const { return interruption_; }

 private:
  Tracer& tracer_;
  StoppedThread stopped_;
  std::function<bool()> is_over_;
  std::string interruption_;
};

// Only the capture thread may use it.
class Holder {
 public:
  struct Result {
    uint64_t sample = 0;  // 0 if no call was taken
    Tracer::Release release;
  };

  using WhileHeld = std::function<void(uint64_t sample, HeldThread&)>;

  Holder(Tracer& tracer, SampleSource& samples) : tracer_(tracer), samples_(samples) {}

  // Waits up to a second for the call, or until `give_up` says so.
  Result hold(const HoldTicket& ticket, const Process& process,
              const std::function<bool()>& give_up, const WhileHeld& while_held);

  // Why attempts to hold a call failed, the commonest reason first. Chance failures, such as a
  // thread that made no further call, are only mentioned for functions of which no call was held.
  std::string obstacle() const;

 private:
  Tracer& tracer_;
  SampleSource& samples_;
  std::minstd_rand random_{std::random_device()()};
  bool may_block_signals_ = false;  // a thread has passed over calls that it was to be held in
  // How often each reason came up. Bad luck is kept apart for each function.
  std::map<std::string, uint64_t> obstacles_;
  std::map<uint32_t, std::map<std::string, uint64_t>> bad_luck_;
  std::set<uint32_t> held_functions_;
};

// Fails, naming the cause, if none of the process's calls could be held.
void check_can_hold(const Process& process);

}  // namespace microflow
