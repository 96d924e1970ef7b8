// CPU affinity and scheduling priority.
#pragma once

#include <sys/types.h>

#include <set>
#include <string_view>

namespace microflow {

using CpuSet = std::set<int>;

// Parses a list such as "0,2-3", in the format of taskset and perf.
CpuSet parse_cpu_list(std::string_view text);

// Returns the CPUs on which the calling thread may run.
CpuSet allowed_cpus();

// A `thread` of 0 means the calling thread. Returns false if none of the CPUs is available to it.
bool try_set_affinity(pid_t thread, const CpuSet& cpus);

// Gives the calling thread real-time priority, which needs CAP_SYS_NICE. It is meant for threads
// that do little work but must not be late.
bool try_run_at_real_time_priority();

// Gives the calling thread the highest nice priority for a scope, if that is permitted. Processes
// that the thread starts meanwhile inherit the priority.
class ScopedUrgency {
 public:
  ScopedUrgency();
  ScopedUrgency(const ScopedUrgency&) = delete;
  ScopedUrgency& operator=(const ScopedUrgency&) = delete;
  ~ScopedUrgency();

 private:
  int before_;
};

// Keeps the calling thread on one CPU for a scope.
class ScopedPin {
 public:
  explicit ScopedPin(int cpu);
  ScopedPin(const ScopedPin&) = delete;
  ScopedPin& operator=(const ScopedPin&) = delete;
  ~ScopedPin() { try_set_affinity(0, before_); }

  bool pinned() const { return pinned_; }

 private:
  CpuSet before_;
  bool pinned_;
};

}  // namespace microflow
