#pragma once

#include <sys/types.h>

#include <set>
#include <string_view>

namespace microflow {

using CpuSet = std::set<int>;

// "0,2-3", as taskset and perf write it.
CpuSet parse_cpu_list(std::string_view text);

// Where the calling thread may run.
CpuSet allowed_cpus();

// Thread 0 is the caller. False if none of the CPUs is available to it.
bool try_set_affinity(pid_t thread, const CpuSet& cpus);

// For a thread that does little and must do it on time. It takes CAP_SYS_NICE.
bool try_run_at_real_time_priority();

// Puts the calling thread, and any process that it starts meanwhile, ahead of others for a scope.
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
