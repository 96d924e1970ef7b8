// Keeps the cost of trapping system calls out of timings.
//
// The sandbox's filter turns a `syscall` instruction into a signal, which takes microseconds. So in
// a runner that times calls, each such instruction is replaced by a jump to a stub that calls the
// tape's player directly. The instruction has two bytes and the jump five, so the stub also runs
// the instructions that follow. That is safe unless a call jumps to one of those, which its trace
// shows. `rdtsc` gets such a stub too, which runs the instruction and then gives the tape's value.
#pragma once

#include <map>
#include <set>

#include "sandbox/sandbox.h"

namespace microflow {

// An instruction that gets its result from the tape.
struct TapeSite {
  // The bytes that a jump would replace, from that instruction on; empty if there can be none.
  Bytes replaced;
  Bytes trap;  // what stands in for it otherwise; empty for `syscall`, which traps anyway
};
using TapeSites = std::map<Address, TapeSite>;

// `jumped_to` are further addresses that must stay as they are.
TapeSites tape_sites(const Trace& trace, Trial& trial, std::set<Address> jumped_to);

// The sites' code must be loaded. `data_pages` are kept free of stubs.
void install_shortcuts(RunnerProcess& runner, MemorySource& memory, const TapeSites& sites,
                       const std::set<Address>& data_pages);

}  // namespace microflow
