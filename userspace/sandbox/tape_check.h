// Compares the system calls that a replay has made with those that production's call made.
#pragma once

#include <optional>

#include "model/model.h"

namespace microflow {

// `played` is what the replay asked for. If `with_other_clock` is not null, it is the same from a
// run with another clock, and whatever differs between the two is not compared.
//
// Returns nothing if they match. Sending other data is kDiverged. Any other difference is kSyscall,
// since another build may reach the same end by other system calls.
std::optional<Verdict> compare_system_calls(const Tape& production, const Tape& played,
                                            const Tape* with_other_clock);

// How many bytes of data the calls send.
uint64_t bytes_sent(const Tape& tape);

}  // namespace microflow
