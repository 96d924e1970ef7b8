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

 private:
  bool try_attach_raw(const char* program, const std::string& tracepoint);
  void attach_raw(const char* program, const std::string& tracepoint);
  bool try_attach(const char* program, UniqueFd event, uint64_t cookie);
  void attach_fault_ends();
  void attach_with_fields();

  const BpfCollector& collector_;
  std::vector<UniqueFd> links_;
};

}  // namespace microflow
