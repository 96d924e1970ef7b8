// Stops a thread at the entry of one call.
//
// To keep threads traced only briefly, a sampled call is not itself held. It is a ticket: its
// thread is seized, and one of that thread's next few calls is held in its place.
#pragma once

#include <functional>
#include <optional>
#include <random>

#include "collect/bpf_collector.h"
#include "collect/process.h"
#include "collect/tracer.h"

namespace microflow {

class Holder {
 public:
  struct Result {
    uint64_t sample = 0;  // 0 if no call was taken
    Tracer::Release release;
  };

  using WhileHeld = std::function<void(uint64_t sample, const StoppedThread&)>;

  Holder(Tracer& tracer, const BpfCollector& collector) : tracer_(tracer), collector_(collector) {}

  // Waits up to a second for the call, or until `give_up` says so.
  Result hold(const mf_ticket_event& ticket, const Process& process,
              const std::function<bool()>& give_up, const WhileHeld& while_held);

  // Why the last ticket that could not be used could not.
  const std::string& obstacle() const { return obstacle_; }

 private:
  Tracer& tracer_;
  const BpfCollector& collector_;
  std::minstd_rand random_{std::random_device()()};
  std::string obstacle_;
};

// Fails, naming the cause, if none of the process's calls could be held.
void check_can_hold(const Process& process);

}  // namespace microflow
