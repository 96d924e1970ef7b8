// The probe floor: the latency that probes report for an empty function.
#pragma once

#include "record/plan/probe_plan.h"

namespace microflow {

// The part of a probe back end that knows what its probes add to a raw latency.
class FloorSource {
 public:
  virtual ~FloorSource() = default;

  // The probe floor of that kind of probes, for calls made on `cpu` since `since_ns`. Any thread
  // may call it.
  virtual ProbeFloor floor(int cpu, FloorKind kind, int64_t since_ns) const = 0;
};

}  // namespace microflow
