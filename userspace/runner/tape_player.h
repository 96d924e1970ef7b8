// Plays a call's tape: gives it production's results for its system calls, and a clock that is the
// same in every run. Nothing leaves the runner.
#pragma once

#include "runner/protocol.h"

namespace microflow::runner {

// Rewinds, for a new call. `tape` may be empty.
void load_tape(const CallInput& input, const uint8_t* tape, uint64_t size);
// Adds entries at the end.
void extend_tape(const uint8_t* entries, uint64_t size);

// False if the call has no tape, or if this is not what comes next on it. A page fault in here is
// served like one in the call itself.
bool play_system_call(int number, const SystemCallArguments& arguments, int64_t& result);

// Carries out a MachineInput on `registers`, which are in encoding order. Without a tape, it reads
// the real machine.
void play_machine_input(uint8_t input, std::array<uint64_t, 16>& registers);

// How much has been played so far.
const Playback& playback();

}  // namespace microflow::runner
