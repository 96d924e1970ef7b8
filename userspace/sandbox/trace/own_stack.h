// Which part of the stack is a call's own, and so is dead once the call has returned.
//
// This comes from the call's trace and never from a fixed distance around rsp: a fiber's stack is a
// small heap block, with other people's data right below it.
#pragma once

#include "model/model.h"
#include "sandbox/trace/trace.h"

namespace microflow {

// The call's frames, the red zone below them, its return address and its stack arguments. Frames
// on another stack that it switches to are not included. `trace` has TraceDetail::kEffects.
AddressRange own_stack(const Trace& trace, const Function& function, Address entry_stack_pointer);

}  // namespace microflow
