// Makes a pass through a region come back to the runner where the region ends.
//
// A trap would take microseconds, so each stop is overwritten with a jump. The runner is out of a
// jump's reach, and the longer code that leads there goes into a part of the host function that no
// pass runs. The region's own instructions stay as they are, and where they are.
#pragma once

#include <map>
#include <set>

#include "sandbox/process/runner_process.h"

namespace microflow {

// The bytes to write over the code, by address.
using CodeChanges = std::map<Address, Bytes>;

// Both are empty for a call of a function. The first fails if a stop has no room for a jump.
CodeChanges stop_jumps(const CallStart& start, const RunnerProcess& runner);
std::set<Address> stop_addresses(const CallStart& start);

// Writes the parts of the changes that lie in `loaded`.
void write_changes(RunnerProcess& runner, const CodeChanges& changes, AddressRange loaded);

}  // namespace microflow
