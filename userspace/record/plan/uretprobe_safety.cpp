#include "record/plan/uretprobe_safety.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "base/text.h"

namespace microflow {
namespace {

constexpr int kUretprobeSystemCall = 335;
// The signal that glibc uses internally for setuid() in threaded programs.
constexpr int kSetIdSignal = 33;

enum Answer : uint8_t { kReachedKernel = 10, kAbsent, kFiltered };

// Outside a uretprobe, the kernel answers that system call with SIGILL.
int try_system_call(bool under_filter) {
  const pid_t child = ::fork();
  if (child == 0) {
    std::signal(SIGILL, [](int) { ::_exit(kReachedKernel); });
    std::array<sock_filter, 4> code = {
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kUretprobeSystemCall, 0, 1),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog filter{code.size(), code.data()};
    if (under_filter && (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
                         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)) {
      ::_exit(kFiltered);
    }
    ::syscall(kUretprobeSystemCall);
    ::_exit(errno == ENOSYS ? kAbsent : kFiltered);
  }
  int status = 0;
  return child > 0 && ::waitpid(child, &status, 0) == child && WIFEXITED(status)
             ? WEXITSTATUS(status)
             : kFiltered;
}

}  // namespace

bool uretprobes_pass_seccomp() {
  // ENOSYS proves that the kernel lacks the system call only if we are not under a seccomp filter
  // ourselves, since a filter could give that answer too.
  static const bool kPass = try_system_call(true) == kReachedKernel ||
                            (::prctl(PR_GET_SECCOMP) == 0 && try_system_call(false) == kAbsent);
  return kPass;
}

bool tolerates_uretprobes(const Process& process) {
  uint64_t harmless = 0;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGPIPE, SIGWINCH, kSetIdSignal}) {
    harmless |= uint64_t{1} << (signal - 1);
  }
  const std::string status = try_read_text(process.proc_path("status")).value_or("");
  return (parse_unsigned(field_value(status, "SigCgt"), 16).value_or(0) & ~harmless) == 0 &&
         field_value(status, "x86_Thread_features").find("shstk") == std::string_view::npos;
}

bool may_catch_signals(const Objects& objects) {
  static const std::set<std::string> kWays = {
      "sigaction",     "signal",         "sigset", "bsd_signal", "sysv_signal",
      "__sysv_signal", "pthread_cancel", "dlopen", "execve",     "execv",
      "execvp",        "execl",          "execlp"};
  return imports_of(objects.front()->file()).empty() ||
         std::ranges::any_of(objects, [](const auto& object) {
           return std::ranges::any_of(imports_of(object->file()),
                                      [](const Import& each) { return kWays.contains(each.name); });
         });
}

void choose_uretprobes(std::vector<FunctionPlan>& plans) {
  // A function that tail-calls one with a uretprobe would find its return address replaced. If any
  // function has exits that we cannot follow, that cannot be ruled out.
  if (std::ranges::any_of(plans, &FunctionPlan::leaves_unseen)) return;
  std::multiset<std::pair<const ElfFile*, uint64_t>> exits;
  for (const FunctionPlan& plan : plans) {
    for (const PlannedProbe& exit : plan.exits)
      exits.emplace(&plan.found.object->file(), exit.instruction.address);
  }
  for (FunctionPlan& plan : plans) {
    plan.uses_uretprobe =
        plan.allows_uretprobe && uretprobes_pass_seccomp() &&
        std::ranges::all_of(plan.exits, [&](const PlannedProbe& exit) {
          return exits.count({&plan.found.object->file(), exit.instruction.address}) == 1;
        });
  }
}

}  // namespace microflow
