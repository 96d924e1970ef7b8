// Counts and cleans up BPF's table of calls in flight, whose entries are called frames.
#pragma once

#include <vector>

#include "record/backend/process_table.h"
#include "record/uprobes/bpf_collector.h"

namespace microflow {

// How many counted calls have begun and not ended.
uint64_t count_calls_in_flight(const BpfCollector& collector);

// Removes the calls that can no longer return from BPF's table of calls in flight. BPF itself
// notices one when the next call takes its place on the stack. This finds the rest: those whose
// process is gone, or whose return address has been overwritten. The exit probes must still be
// attached. Returns the unprobed return sites to which such calls may have returned.
std::vector<mf_return_site> sweep_dead_frames(const BpfCollector& collector,
                                              const ProcessTable& processes);

// For when the probes are gone. Calls that were still running count as having outlasted them.
void purge_frames(const BpfCollector& collector);

}  // namespace microflow
