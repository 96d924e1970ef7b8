#pragma once

#include "collect/bpf_collector.h"
#include "collect/probe_set.h"

namespace microflow {

// BPF notices a call that never returned when the next one takes its place on the stack. This
// finds the rest: those whose process is gone, or whose return address has been overwritten.
// The exit probes must still be attached.
void sweep_dead_frames(const BpfCollector& collector, const ProcessTable& processes);

}  // namespace microflow
