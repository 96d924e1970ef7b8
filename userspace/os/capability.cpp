#include "os/capability.h"

#include "base/file.h"
#include "base/text.h"

namespace microflow {

bool has_capability(Capability capability) {
  const std::string status = try_read_text("/proc/self/status").value_or("");
  const uint64_t effective = parse_unsigned(field_value(status, "CapEff"), 16).value_or(0);
  return (effective >> static_cast<unsigned>(capability) & 1) != 0;
}

}  // namespace microflow
