#pragma once

#include <string>
#include <string_view>

namespace microflow {

// Numbered as in <linux/capability.h>.
enum class Capability : uint8_t {
  kSysPtrace = 19,
  kSysAdmin = 21,
  kSysNice = 23,
  kPerfmon = 38,
  kBpf = 39
};

bool has_capability(Capability capability);

// Each is for after the kernel has refused `action`, and names what this process lacks.
[[noreturn]] void fail_without_bpf_privilege(std::string_view action);
[[noreturn]] void fail_without_access_to(int pid);

}  // namespace microflow
