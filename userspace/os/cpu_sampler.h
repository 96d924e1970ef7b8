// Interrupts one CPU with a timer or at slow loads, and reports what user code it was running.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>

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
  // For a slow load: its own address, which the thread may have gone past, and its latency.
  Address load;
  uint64_t load_cycles = 0;
};

// A timer for a whole CPU, since one for a thread would be set and cancelled at each of its context
// switches. On a busy server that costs far more than the samples do.
class CpuSampler {
 public:
  // Fails, with the reason, if the kernel refuses. The ring has room for 40 ms at `shortest_ns`.
  CpuSampler(int cpu, int64_t period_ns, int64_t shortest_ns);
  // Samples loads that miss L2, no more often than once in `period_ns`. Nothing if the CPU has no
  // load-latency event, or the kernel refuses it. It starts disabled.
  static std::optional<CpuSampler> of_slow_loads(int cpu, int64_t period_ns);

  // Any thread may call these two.
  void set_period(int64_t period_ns) const;
  void set_enabled(bool is_enabled) const;
  void drain(const std::function<void(const StackSample&)>& on_sample);

 private:
  CpuSampler(UniqueFd leader, UniqueFd event, int64_t shortest_ns);

  UniqueFd leader_;  // of the event's group, if it needs one
  UniqueFd event_;
  uint64_t ring_size_ = 0;
  MemoryMapping ring_;
  Bytes record_;
};

// How long a sample keeps the calling thread from its work. It takes a few milliseconds.
double measure_sample_cost_ns();

}  // namespace microflow
