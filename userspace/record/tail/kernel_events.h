#pragma once

#include <string>
#include <vector>

#include "base/progress.h"
#include "record/uprobes/bpf_collector.h"

namespace microflow {

// Keeps the programs of kernel_events.bpf.h attached to the kernel's tracepoints.
class KernelEvents {
 public:
  // Fails if it cannot follow an event without which the causes would be wrong. For other events it
  // only warns.
  KernelEvents(const BpfCollector& collector, Progress& progress);
  KernelEvents(const KernelEvents&) = delete;
  KernelEvents& operator=(const KernelEvents&) = delete;
  ~KernelEvents();

  // These two tracepoints slow every system call on the host, and are needed only while the probes
  // are in. They are attached at first. One thread at a time may call this.
  void follow_system_calls(bool follows);

 private:
  bool try_attach_raw(const char* program, const std::string& tracepoint);
  void attach_raw(const char* program, const std::string& tracepoint);
  bool try_attach(const char* program, UniqueFd event, uint64_t cookie);
  void attach_fault_ends();
  void attach_device_interrupts();

  const BpfCollector& collector_;
  std::vector<UniqueFd> links_;
  std::vector<UniqueFd> system_call_links_;
};

}  // namespace microflow
