// What one of our own processes costs the host.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace microflow {

struct ProcessCost {
  double cpu_seconds = 0;     // with that of the children that it has waited for
  uint64_t memory_bytes = 0;  // that cannot be reclaimed: anonymous memory, and BPF's
};

// This walks the process's page tables, so it is not for a target. All is 0 if it has gone.
ProcessCost cost_of_process(pid_t pid);

}  // namespace microflow
