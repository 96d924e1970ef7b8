// Divides a slow call's latency among its causes, from the kernel events that BPF saw.
#pragma once

#include <cstdint>

#include "model/tail.h"
#include "timeline.h"

namespace microflow {

struct CallTimes {
  int64_t start_ns = 0;    // on the monotonic clock
  int64_t end_ns = 0;      // likewise
  int64_t latency_ns = 0;  // the time between the two, less the probe floor
};

bool is_recorder(const mf_party& party);
bool is_network(const mf_party& party);
// Who took a CPU or ended a wait, without telling one thread from another of the same name.
std::string party_name(const mf_party& party);

// Fills in a tail's causes, which add up to the latency, and its spans. Returns those spans as BPF
// saw them, cut to the call.
std::vector<mf_span> break_down(const mf_timeline_event& event, CallTimes times, Tail& tail);

// For a held call, of whose kernel events only the system calls are known.
void break_down_held(const Call& call, int64_t latency_ns, Tail& tail);

}  // namespace microflow
