#pragma once

#include "runner/protocol.h"

namespace microflow::runner {

void prepare_for_calls(bool can_write_fs_base);

// Both return whether the call returned; if not, `frame.trap` says why.
bool call(CallFrame& frame);
bool resume(CallFrame& frame);

}  // namespace microflow::runner
