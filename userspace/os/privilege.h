// Error messages for operations that the kernel refused for lack of privilege.
#pragma once

#include <string>
#include <string_view>

#include "os/capability.h"

namespace microflow {

// Each is for after the kernel has refused `action`, and names what this process lacks.
// The error is of the kind kNotPermitted.
[[noreturn]] void fail_without_bpf_privilege(std::string_view action);
[[noreturn]] void fail_without_access_to(int pid);

}  // namespace microflow
