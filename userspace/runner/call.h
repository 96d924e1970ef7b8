// Runs one recorded call in the runner.
#pragma once

#include "runner/protocol.h"

namespace microflow::runner {

void prepare_for_calls(bool can_write_fs_base);
RegionExit region_exit();

// Both return whether the call returned; if not, `frame.trap` says why.
bool call(CallFrame& frame, uint64_t tape_size);  // the tape follows the frame
bool resume(CallFrame& frame);

}  // namespace microflow::runner
