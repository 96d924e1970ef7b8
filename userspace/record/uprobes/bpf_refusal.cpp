#include "record/uprobes/bpf_refusal.h"

#include <bpf/libbpf.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "os/privilege.h"

namespace microflow {
namespace {

// libbpf's callback takes no context.
thread_local std::string* libbpf_warnings = nullptr;

int keep_libbpf_message(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level == LIBBPF_DEBUG || ::vasprintf(&text, format, arguments) < 0) return 0;
  const std::unique_ptr<char, decltype(&std::free)> owner(text, &std::free);
  if (level == LIBBPF_WARN && libbpf_warnings != nullptr) *libbpf_warnings += text;
  if (std::getenv("MICROFLOW_DEBUG") != nullptr) std::fputs(text, stderr);
  return 0;
}

}  // namespace

std::string cause_in_bpf_log(std::string_view warnings) {
  std::vector<std::string_view> lines = split(trim(warnings), '\n');
  const auto end = std::ranges::find(lines, "-- END PROG LOAD LOG --");
  if (end == lines.end()) return lines.empty() ? "" : std::string(lines.front());
  lines.erase(end, lines.end());
  // After its verdict, the verifier gives statistics.
  while (lines.size() > 1 && (lines.back().empty() || lines.back().starts_with("processed ")))
    lines.pop_back();
  return lines.empty() ? "" : std::string(lines.back());
}

BpfLoadLog::BpfLoadLog() {
  libbpf_warnings = &warnings_;
  libbpf_set_print(keep_libbpf_message);
}

BpfLoadLog::~BpfLoadLog() { libbpf_warnings = nullptr; }

void BpfLoadLog::fail_with(int error) const {
  if (error == EPERM) fail_without_bpf_privilege("load the BPF program");
  if (error == EMFILE || error == ENOMEM)
    fail("cannot load the BPF program: {}", std::generic_category().message(error));
  if (::access("/sys/kernel/btf/vmlinux", R_OK) != 0) {
    fail_with_hint("there is no /sys/kernel/btf/vmlinux, which the BPF program needs",
                   "Mount /sys, or boot a "
                   "kernel built with CONFIG_DEBUG_INFO_BTF.");
  }
  const std::string lockdown = try_read_text("/sys/kernel/security/lockdown").value_or("");
  if (lockdown.find("[confidentiality]") != std::string::npos) {
    fail_with_hint(
        "kernel lockdown is at 'confidentiality', which keeps BPF from reading the kernel's "
        "memory",
        "Boot with lockdown=integrity.");
  }
  const std::string cause = cause_in_bpf_log(warnings_);
  fail_with_hint(fmt::format("the kernel refused the BPF program ({})",
                             cause.empty() ? std::generic_category().message(error) : cause),
                 "It is tested on Linux 6.1 and 6.12. Set MICROFLOW_DEBUG=1 to see the whole log.");
}

}  // namespace microflow
