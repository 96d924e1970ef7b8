// Interrupts one CPU with a timer, and reports what user code it was running.
#pragma once

#include <sys/types.h>

#include <functional>

#include "base/address.h"
#include "base/bytes.h"
#include "base/file.h"

namespace microflow {

struct StackSample {
  pid_t process = 0;
  int64_t time_ns = 0;  // on the monotonic clock
  Address instruction;
  Address stack_pointer;
  uint64_t rbp = 0;
  ByteView stack;  // from the stack pointer up; valid only during the callback
};

// A timer for a whole CPU, since one for a thread would be set and cancelled at each of its context
// switches. On a busy server that costs far more than the samples do.
class CpuSampler {
 public:
  // Fails, with the reason, if the kernel refuses. The ring has room for 40 ms at `shortest_ns`.
  CpuSampler(int cpu, int64_t period_ns, int64_t shortest_ns);

  // Any thread may call this.
  void set_period(int64_t period_ns) const;
  void drain(const std::function<void(const StackSample&)>& on_sample);

 private:
  UniqueFd event_;
  uint64_t ring_size_ = 0;
  MemoryMapping ring_;
  Bytes record_;
};

// How long a sample keeps the calling thread from its work. It takes a few milliseconds.
double measure_sample_cost_ns();

}  // namespace microflow
