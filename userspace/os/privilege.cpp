#include "collect/privilege.h"

#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace microflow {

bool has_capability(Capability capability) {
  const std::string status = try_read_text("/proc/self/status").value_or("");
  const uint64_t effective = parse_unsigned(field_value(status, "CapEff"), 16).value_or(0);
  return (effective >> static_cast<unsigned>(capability) & 1) != 0;
}

void fail_without_bpf_privilege(std::string_view action) {
  std::vector<std::string> missing;
  if (!has_capability(Capability::kSysAdmin)) {
    if (!has_capability(Capability::kBpf)) missing.emplace_back("CAP_BPF");
    if (!has_capability(Capability::kPerfmon)) missing.emplace_back("CAP_PERFMON");
    // Some kernels want it for uprobes even with the other two.
    if (missing.empty()) missing.emplace_back("CAP_SYS_ADMIN");
  }
  if (missing.empty()) {
    fail(
        "not permitted to {}, despite having the capabilities\nA user namespace, a seccomp "
        "profile, a security module or kernel lockdown forbids it.",
        action);
  }
  fail("not permitted to {}: missing {}\nRun it with sudo, or grant the capabilities.", action,
       join(missing, " and "));
}

void fail_without_access_to(int pid) {
  if (has_capability(Capability::kSysPtrace)) {
    fail(
        "not permitted to read process {}, despite CAP_SYS_PTRACE\nA security module or "
        "kernel.yama.ptrace_scope = 3 forbids it.",
        pid);
  }
  fail(
      "not permitted to read process {}: missing CAP_SYS_PTRACE\nRun it with sudo, or grant the "
      "capability.",
      pid);
}

}  // namespace microflow
