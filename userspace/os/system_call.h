// The names of system calls, for messages.
#pragma once

#include <string>

namespace microflow {

// Returns a name such as "futex", or "number 999" if the call is unknown.
std::string system_call_name(int number);

}  // namespace microflow
