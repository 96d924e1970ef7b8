// Measures how much of the time CPUs are idle.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "os/cpu_set.h"

namespace microflow {

// Whether one of those CPUs is mostly idle. This takes 50 ms.
bool has_idle_cpu(const CpuSet& cpus);

class IdleMeter {
 public:
  IdleMeter();

  // Each CPU's share of idle time since the last result. Nothing until that is long enough ago.
  std::optional<std::map<int, double>> take_shares();

 private:
  std::map<int, int64_t> idle_ns_;
  int64_t read_ns_;
  int64_t due_ns_;
};

}  // namespace microflow
