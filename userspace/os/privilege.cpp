#include "os/privilege.h"

#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

[[noreturn]] void fail_not_permitted(std::string_view action, std::string_view cause,
                                     const char* hint) {
  throw Error(
      {ErrorKind::kNotPermitted, "", fmt::format("not permitted to {}{}", action, cause), hint});
}

}  // namespace

void fail_without_bpf_privilege(std::string_view action) {
  std::vector<std::string> missing;
  if (!has_capability(Capability::kSysAdmin)) {
    if (!has_capability(Capability::kBpf)) missing.emplace_back("CAP_BPF");
    if (!has_capability(Capability::kPerfmon)) missing.emplace_back("CAP_PERFMON");
    // Uprobes that are attached through perf events need CAP_SYS_ADMIN even with the other two.
    if (missing.empty()) missing.emplace_back("CAP_SYS_ADMIN");
  }
  if (missing.empty()) {
    fail_not_permitted(action, ", despite having the capabilities",
                       "A user namespace, a seccomp profile, a "
                       "security module or kernel lockdown forbids it.");
  }
  fail_not_permitted(action, fmt::format(": missing {}", join(missing, " and ")),
                     "Run it with sudo, or grant the capabilities.");
}

void fail_without_access_to(int pid) {
  const std::string action = fmt::format("read process {}", pid);
  if (has_capability(Capability::kSysPtrace)) {
    fail_not_permitted(action, ", despite CAP_SYS_PTRACE",
                       "A security module or kernel.yama.ptrace_scope = 3 forbids it.");
  }
  fail_not_permitted(action, ": missing CAP_SYS_PTRACE",
                     "Run it with sudo, or grant the capability.");
}

}  // namespace microflow
