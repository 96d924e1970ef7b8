// Recorded code is untrusted, and it shares our address space, so it can jump to any instruction
// we have. The filter therefore traps every system call made outside the gate, and lets through at
// the gate only calls that cannot reach beyond this process and the descriptors that it was given.
#include "runner/seccomp.h"

#include <asm/prctl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <initializer_list>

#include "runner/page_fetch.h"
#include "runner/protocol.h"
#include "runner/system.h"

namespace microflow::runner {
namespace {

constexpr uint32_t kNobody = 65534;

class Filter {
 public:
  void load(uint32_t offset) { add(BPF_LD | BPF_W | BPF_ABS, offset); }
  void finish(uint32_t action) { add(BPF_RET | BPF_K, action); }

  void trap_unless(uint32_t offset, uint32_t value) {
    load(offset);
    add(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0);
    finish(SECCOMP_RET_TRAP);
  }

  // These two expect the system call's number to be loaded.
  void allow(uint32_t number) {
    add(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
    finish(SECCOMP_RET_ALLOW);
  }

  void allow_if(uint32_t number, uint32_t argument, std::initializer_list<uint32_t> values) {
    add(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 2 + 2 * values.size());
    load(offsetof(seccomp_data, args) + argument * sizeof(uint64_t));
    for (const uint32_t value : values) allow(value);
    finish(SECCOMP_RET_TRAP);
  }

  void install() {
    const sock_fprog program{.len = length_, .filter = code_.data()};
    // Without the flag, some kernels turn off speculative store bypass, which would change timings.
    require(system_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                        address_of(&program)));
  }

 private:
  void add(uint16_t code, uint32_t value, uint8_t if_true = 0, uint8_t if_false = 0) {
    code_[length_++] = {code, if_true, if_false, value};
  }

  std::array<sock_filter, 80> code_{};
  uint16_t length_ = 0;
};

void install_filter(int fault_fd) {
  const uint64_t gate = address_of(after_gate_instruction);
  Filter filter;
  filter.trap_unless(offsetof(seccomp_data, arch), AUDIT_ARCH_X86_64);
  filter.trap_unless(offsetof(seccomp_data, instruction_pointer), static_cast<uint32_t>(gate));
  filter.trap_unless(offsetof(seccomp_data, instruction_pointer) + 4, gate >> 32);
  filter.load(offsetof(seccomp_data, nr));
  filter.allow_if(SYS_read, 0, {kChannelFd, kCounterFd});
  filter.allow_if(SYS_write, 0, {kChannelFd});
  filter.allow_if(SYS_mmap, 3, {kMapFlags});
  if (fault_fd >= 0) {
    filter.allow_if(SYS_pread64, 0, {kMemoryFd, kPagemapFd});
    filter.allow_if(SYS_ioctl, 0, {static_cast<uint32_t>(fault_fd)});
    filter.allow_if(SYS_madvise, 2, {MADV_DONTNEED});
  }
  filter.allow_if(SYS_arch_prctl, 0, {ARCH_SET_FS});
  filter.allow(SYS_mprotect);
  filter.allow(SYS_munmap);
  filter.allow(SYS_clock_gettime);
  filter.allow(SYS_setitimer);
  filter.allow(SYS_rt_sigreturn);
  filter.allow(SYS_exit_group);
  filter.finish(SECCOMP_RET_TRAP);
  filter.install();
}

void drop_privilege() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, 2> capabilities{};
  require(system_call(SYS_capget, address_of(&header), address_of(capabilities.data())));
  // Change user only if the parent has CAP_KILL, so that it can still kill us. Failures are
  // ignored, because the user `nobody` may not exist in a user namespace.
  if ((capabilities[0].effective & CAP_TO_MASK(CAP_KILL)) != 0) {
    system_call(SYS_setgroups, 0, 0);
    system_call(SYS_setresgid, kNobody, kNobody, kNobody);
    system_call(SYS_setresuid, kNobody, kNobody, kNobody);
  }
  capabilities = {};
  require(system_call(SYS_capset, address_of(&header), address_of(capabilities.data())));
  require(system_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1));
  // We hold production's memory: no core dumps, and no ptrace by others with our user ID.
  require(system_call(SYS_prctl, PR_SET_DUMPABLE, 0));
  // This must come after the change of user, which clears the setting.
  require(system_call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL));
}

void close_other_descriptors(bool has_counters, bool fetches_pages) {
  system_call(SYS_close, kSharedFd);
  if (!has_counters) system_call(SYS_close, kCounterFd);
  const uint64_t first = fetches_pages ? kFirstOtherFd : kMemoryFd;
  if (system_call(SYS_close_range, first, ~0U) == 0) return;
  rlimit limit{};
  require(system_call(SYS_getrlimit, RLIMIT_NOFILE, address_of(&limit)));
  for (uint64_t fd = first; fd < limit.rlim_cur; ++fd) system_call(SYS_close, fd);
}

}  // namespace

void enter_sandbox(bool has_counters, bool fetches_pages) {
  close_other_descriptors(has_counters, fetches_pages);
  const int fault_fd = fetches_pages ? prepare_to_fetch_pages() : -1;
  drop_privilege();
  install_filter(fault_fd);
}

}  // namespace microflow::runner
