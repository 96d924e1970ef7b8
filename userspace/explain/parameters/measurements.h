// The experiments that find this CPU's parameters. Each fills in its part of `core`, on the calling
// thread's CPU.
#pragma once

#include "explain/core/core_parameters.h"
#include "measure/calibration.h"

namespace microflow {

// The widths, the operation cache, and the costs of branches.
void measure_front_end(CoreParameters& core, OwnCore& own_core);
// The window, its queues and the TLBs.
void measure_capacities(CoreParameters& core, OwnCore& own_core);
// Instructions, L1 and store forwarding.
void measure_operations(CoreParameters& core, OwnCore& own_core);
// The other caches, DRAM and page walks. These change with what else the machine is doing.
void measure_memory(CoreParameters& core, const Calibration& calibration, OwnCore& own_core);

}  // namespace microflow
