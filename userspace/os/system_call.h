// System calls: their names, for messages, and how a tracer is told of one.
#pragma once

#include <csignal>
#include <string>

namespace microflow {

// The signal of a stop at a system call, with PTRACE_O_TRACESYSGOOD.
inline constexpr int kSystemCallStop = SIGTRAP | 0x80;

// Returns a name such as "futex", or "number 999" if the call is unknown.
std::string system_call_name(int number);

}  // namespace microflow
