#include "record/uprobes/uprobe.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "os/counter.h"
#include "os/privilege.h"

namespace microflow {
namespace {

// The part of `union bpf_attr` that creates a uprobe_multi link.
struct MultiLinkAttributes {
  uint32_t program_fd = 0;
  uint32_t target_fd = 0;
  uint32_t attach_type = kUprobeMultiAttachType;
  uint32_t link_flags = 0;
  uint64_t path = 0;
  uint64_t offsets = 0;
  uint64_t semaphore_offsets = 0;
  uint64_t cookies = 0;
  uint32_t count = 0;
  uint32_t flags = 0;
  int32_t pid = 0;
  uint32_t padding = 0;
};

UniqueFd create_multi_link(int program_fd, const std::string& path, const UprobeRequest& request) {
  MultiLinkAttributes attributes{.program_fd = static_cast<uint32_t>(program_fd),
                                 .path = reinterpret_cast<uint64_t>(path.c_str()),
                                 .offsets = reinterpret_cast<uint64_t>(request.offsets.data()),
                                 .cookies = reinterpret_cast<uint64_t>(request.cookies.data()),
                                 .count = static_cast<uint32_t>(request.offsets.size()),
                                 .flags = request.at_return ? 1U : 0U,
                                 .pid = request.pid};
  return UniqueFd(
      static_cast<int>(::syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof attributes)));
}

UniqueFd create_perf_link(int program_fd, const std::string& path, const UprobeRequest& request,
                          size_t index) {
  static const auto kType =
      parse_unsigned(trim(try_read_text("/sys/bus/event_source/devices/uprobe/type").value_or("")));
  if (!kType) fail("this kernel has no uprobes (CONFIG_UPROBE_EVENTS), or /sys is not mounted");
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = static_cast<uint32_t>(*kType);
  attributes.uprobe_path = reinterpret_cast<uint64_t>(path.c_str());
  attributes.probe_offset = request.offsets[index];
  attributes.config = request.at_return ? 1 : 0;
  // The kernel filters by address space, so one event covers every thread; and its BPF program
  // runs whichever CPU it is opened on.
  const bool everywhere = request.pid == 0;
  const UniqueFd event =
      open_perf_event(attributes, everywhere ? -1 : request.pid, everywhere ? 0 : -1);
  if (!event) return {};
  bpf_link_create_opts options{};
  options.sz = sizeof options;
  options.perf_event.bpf_cookie = request.cookies[index];
  return UniqueFd(bpf_link_create(program_fd, event.get(), BPF_PERF_EVENT, &options));
}

UniqueFd load_empty_program(int attach_type) {
  const std::array<bpf_insn, 2> code = {
      {{BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 0}, {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}}};
  bpf_prog_load_opts options{};
  options.sz = sizeof options;
  options.expected_attach_type = static_cast<bpf_attach_type>(attach_type);
  return UniqueFd(bpf_prog_load(BPF_PROG_TYPE_KPROBE, nullptr, "Dual MIT/GPL", code.data(),
                                code.size(), &options));
}

}  // namespace

UprobeMethod detect_uprobe_method() {
  if (!load_empty_program(0)) {
    if (errno == EPERM || errno == EACCES) fail_without_bpf_privilege("load BPF programs");
    fail_errno("this kernel cannot load BPF programs for uprobes");
  }
  const char* forced = std::getenv("MICROFLOW_UPROBES");
  if (forced != nullptr && std::string_view(forced) == "perf") return UprobeMethod::kPerfEvents;

  // Try to probe a directory: a kernel that has uprobe_multi links answers EBADF. Early versions
  // filtered by thread instead of by process. The fix for that also began to reject a negative PID,
  // which is how we detect it.
  const UniqueFd program = load_empty_program(kUprobeMultiAttachType);
  const auto error_for = [&](pid_t pid) {
    return create_multi_link(program.get(), "/", {-1, pid, {0}, {0}}) ? 0 : errno;
  };
  return program && error_for(0) == EBADF && error_for(-1) == EINVAL ? UprobeMethod::kMultiLink
                                                                     : UprobeMethod::kPerfEvents;
}

bool attach_uprobes(UprobeMethod method, int program_fd, const UprobeRequest& request,
                    Links& links) {
  const std::string path = fmt::format("/proc/self/fd/{}", request.file_fd);
  const bool multi = method == UprobeMethod::kMultiLink;
  for (size_t index = 0; index < (multi ? 1 : request.offsets.size()); ++index) {
    UniqueFd link = multi ? create_multi_link(program_fd, path, request)
                          : create_perf_link(program_fd, path, request, index);
    if (!link && errno == ESRCH) return false;
    if (!link && (errno == EPERM || errno == EACCES)) fail_without_bpf_privilege("attach uprobes");
    if (!link) fail_errno("the kernel refused a uprobe in process {}", request.pid);
    links.push_back(std::move(link));
  }
  return true;
}

}  // namespace microflow
