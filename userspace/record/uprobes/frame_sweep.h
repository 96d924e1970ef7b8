#pragma once

#include <vector>

#include "collect/bpf_collector.h"
#include "collect/process_table.h"

namespace microflow {

// How many counted calls have begun and not ended.
uint64_t calls_in_flight(const BpfCollector& collector);

// BPF notices a call that never returned when the next one takes its place on the stack. This
// finds the rest: those whose process is gone, or whose return address has been overwritten.
// The exit probes must still be attached. Returns where calls may have returned unseen.
std::vector<mf_return_site> sweep_dead_frames(const BpfCollector& collector,
                                              const ProcessTable& processes);

// For when the probes are gone. Calls that were still running count as having outlasted them.
void purge_frames(const BpfCollector& collector);

}  // namespace microflow
