// Generates the code that a patched instruction jumps to.
#pragma once

#include "record/patch/jump_planner.h"

namespace microflow {

// What all stubs of an area call. It goes at the start of the area's code.
ByteView common_stub_code();

struct StubCode {
  Bytes bytes;
  Address entry;
};

// The stub does the jump's actions unless the gate is closed. It then runs the instruction that the
// jump has replaced, and goes back.
StubCode generate_stub(const PlannedJump& jump, const StubArea& area, Address start);

stub::JumpBytes jump_bytes(Address from, Address to);

}  // namespace microflow
