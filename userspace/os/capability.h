// Tests which Linux capabilities this process has.
#pragma once

#include <cstdint>

namespace microflow {

// Numbered as in <linux/capability.h>.
enum class Capability : uint8_t {
  kIpcLock = 14,
  kSysPtrace = 19,
  kSysAdmin = 21,
  kSysNice = 23,
  kPerfmon = 38,
  kBpf = 39
};

bool has_capability(Capability capability);

}  // namespace microflow
