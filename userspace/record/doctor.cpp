#include "record/doctor.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "measure/calibration.h"
#include "os/counter.h"
#include "os/host.h"
#include "os/privilege.h"
#include "os/quiet_cpu.h"
#include "record/plan/uretprobe_safety.h"
#include "record/uprobes/calibrator.h"
#include "sandbox/process/runner_process.h"

namespace microflow {
namespace {

using State = Finding::State;

const std::string kCpus = "/sys/devices/system/cpu/";

std::string setting(const std::string& path) {
  return std::string(trim(try_read_text(path).value_or("")));
}

bool cpu_has(std::string_view flag) {
  return std::ranges::count(split(this_host().cpu_features, ' '), flag) > 0;
}

// `refusal` is the error from attaching a real probe, if that failed for lack of privilege.
Finding privilege(const std::optional<Error>& refusal) {
  if (refusal) return finding_from("privilege", State::kMissing, *refusal);
  if (has_capability(Capability::kSysPtrace))
    return {"privilege", State::kOk, "enough to record any process"};
  return {"privilege", State::kLimited,
          "without CAP_SYS_PTRACE, only this user's own processes can be recorded",
          "Run `record` with sudo, or grant that capability."};
}

Finding btf() {
  if (::access("/sys/kernel/btf/vmlinux", R_OK) == 0)
    return {"btf", State::kOk, "the kernel describes its types"};
  return {"btf", State::kMissing, "there is no /sys/kernel/btf/vmlinux",
          "Mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF."};
}

Finding counters(UprobeMethod method) {
  const CounterEvent event = parse_counter_events("page-faults").front();
  if (!open_perf_event(event.attributes(), -1, ::sched_getcpu())) {
    return {"counters", State::kMissing, why_not_countable(event, errno),
            "Run `record` with sudo."};
  }
  const BpfCollector collector(method, 1, kPageSize, {.counters = {event}});
  if (collector.dropped_features().empty())
    return {"counters", State::kOk, "`record` can count events during a call"};
  return {"counters", State::kMissing, collector.dropped_features().front(),
          "Use another kernel for `record --counters`. `replay` does not need this."};
}

// Loads the real program, and has its probes fire in this process.
std::vector<Finding> probes() {
  const UprobeMethod method = detect_uprobe_method();
  BpfCollector collector(method, 1, kPageSize);
  const bool uretprobes = uretprobes_pass_seccomp();
  const Calibrator calibrator(collector, {{ProbeKind::kPush, uretprobes}});
  const auto cost = [&](const TrapCounts& traps) {
    return format_duration(calibrator.cost_ns(traps));
  };
  return {
      {"bpf", State::kOk,
       fmt::format("uprobes fire; measured {} on an emulated instruction, {} on a stepped one",
                   cost({1, 0, 0}), cost({0, 1, 0}))},
      method == UprobeMethod::kMultiLink
          ? Finding{"uprobe_multi", State::kOk, "probes come and go in a fraction of a millisecond"}
          : Finding{"uprobe_multi", State::kLimited,
                    "perf events are used, which are slow to remove, so a budget buys fewer "
                    "windows",
                    "Use Linux 6.10 or later."},
      uretprobes
          ? Finding{"uretprobe", State::kOk,
                    fmt::format("measured {}; used for plain leaf functions", cost({0, 0, 1}))}
          : Finding{"uretprobe", State::kLimited,
                    "not used, since it could trip a target's seccomp filter",
                    "Use Linux 6.14 or later, and run the recorder outside seccomp."},
      counters(method)};
}

// Returns the errno, or 0.
int try_tracing_a_child() {
  const pid_t child = ::fork();
  if (child < 0) return errno;
  if (child == 0) {
    ::sleep(10);
    ::_exit(0);
  }
  const int error = ::ptrace(PTRACE_SEIZE, child, nullptr, nullptr) == 0 ? 0 : errno;
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  return error;
}

Finding hold() {
  const std::string scope = setting("/proc/sys/kernel/yama/ptrace_scope");
  if (scope == "3")
    return {"hold", State::kMissing, "kernel.yama.ptrace_scope is 3", "Reboot with a lower value."};
  // With a ptrace_scope of 1 the test below would pass, but a real target is not our child.
  if (!scope.empty() && scope != "0" && !has_capability(Capability::kSysPtrace)) {
    return {"hold", State::kMissing, "kernel.yama.ptrace_scope is " + scope,
            "Grant CAP_SYS_PTRACE."};
  }
  if (const int error = try_tracing_a_child(); error != 0) {
    return {"hold", State::kMissing, "ptrace fails: " + std::generic_category().message(error),
            "Allow it in the seccomp profile or the security module."};
  }
  if (std::async(std::launch::async, try_run_at_real_time_priority).get())
    return {"hold", State::kOk, "ptrace is allowed, and so is real-time priority"};
  return {"hold", State::kLimited,
          "without real-time priority, windows and pauses can end late on a busy machine",
          has_capability(Capability::kSysNice) ? "Give this cgroup real-time CPU time."
                                               : "Grant CAP_SYS_NICE."};
}

Finding sandbox() {
  try {
    const RunnerProcess runner;
    return {"sandbox", State::kOk, "the runner starts under its seccomp filter"};
  } catch (const Error& error) {
    return {"sandbox", State::kMissing, error.what(),
            "Allow seccomp filters, and executing from memfd (vm.memfd_noexec)."};
  }
}

std::vector<Finding> calibration() {
  const ScopedPin pin(choose_quiet_cpu());
  OwnCore own_core;
  const Calibration measured = calibrate(own_core);
  const auto& [l1, l2, l3, dram] = measured.load_ns;
  Finding caches{"caches", State::kOk,
                 fmt::format("one load measured {:.1f} ns from l1, {:.1f} from l2 (by {}), {:.1f} "
                             "from l3 (by {}) and {:.0f} from dram; a cold TLB adds {:.1f}",
                             l1, l2, name_of(measured.recipes.l2), l3, name_of(measured.recipes.l3),
                             dram, measured.cold_tlb_ns)};
  for (const std::string& doubt :
       measured.doubts_about({.data = {{0.75, 0.5, 0.25}}, .cold_tlb_share = 1})) {
    caches = {caches.name, State::kLimited, caches.detail + "; " + doubt,
              "Where that matters, replay on another machine."};
  }
  const std::string noise = fmt::format(
      "the timer costs {:.0f} ns, give or take {:.1f}; a cycle is an estimated {:.3f} ns",
      measured.timer_cost_ns, measured.noise_ns, measured.ns_per_cycle);
  if (measured.detects_interrupts)
    return {caches, {"noise", State::kOk, noise + "; interrupted timings are retried"}};
  return {caches,
          {"noise", State::kLimited, noise + "; interrupts cannot be detected",
           "Replay on an isolated CPU."}};
}

Finding pmu() {
  const auto obstacle = why_no_pmu();
  if (!obstacle) return {"pmu", State::kOk, "hardware counters count"};
  return {
      "pmu", State::kMissing, *obstacle,
      "Counters need bare metal or a virtual PMU, and kernel.perf_event_paranoid of 2 or less."};
}

Finding tsc() {
  const std::string source =
      setting("/sys/devices/system/clocksource/clocksource0/current_clocksource");
  if (!cpu_has("constant_tsc") || !cpu_has("nonstop_tsc")) {
    return {"tsc", State::kLimited,
            "it is not known to tick at a constant rate, which `replay` relies on",
            "Replay on another machine, or have the hypervisor offer an invariant TSC."};
  }
  if (source == "tsc" || source == "kvm-clock" || source.starts_with("hyperv")) {
    return {"tsc", State::kOk, "invariant; the clock source is " + source};
  }
  return {"tsc", State::kLimited,
          fmt::format("the clock source is '{}', which makes probes slow and coarse", source),
          "Boot with clocksource=tsc."};
}

Finding governor() {
  const std::string name =
      setting(fmt::format("{}cpu{}/cpufreq/scaling_governor", kCpus, *allowed_cpus().rbegin()));
  if (name == "performance") return {"governor", State::kOk, name};
  if (name.empty()) {
    return {"governor", State::kLimited, "this machine has no say in its CPUs' frequency",
            "For steadier replays, use bare metal with the performance governor."};
  }
  return {"governor", State::kLimited,
          fmt::format("'{}' changes the frequency during a replay", name),
          "Run: cpupower frequency-set --governor performance"};
}

Finding isolation() {
  const std::string isolated = setting(kCpus + "isolated");
  const std::string siblings =
      setting(kCpus + "smt/active") == "1" ? "; each core has sibling threads" : "";
  if (!isolated.empty())
    return {"isolation", State::kOk,
            fmt::format("CPUs {} are isolated: give one to `replay -C`{}", isolated, siblings)};
  return {"isolation", State::kLimited,
          "no CPU is isolated, so other work can disturb a replay" + siblings,
          "Boot with isolcpus=N nohz_full=N, and use `replay -C N`."};
}

}  // namespace

Finding finding_from(const std::string& name, Finding::State state, const Error& error) {
  return {name, state, error.cause(),
          error.hint().empty() ? "Run as root, on Linux 6.1 or later with CONFIG_UPROBE_EVENTS."
                               : error.hint()};
}

std::vector<Finding> examine_machine() {
  std::vector<Finding> findings;
  std::optional<Error> refusal;
  try {
    findings = probes();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kNotPermitted) refusal = error;
    findings = {finding_from("bpf", State::kMissing, error)};
  }
  findings.insert(findings.begin(), {privilege(refusal), btf()});
  findings.insert(findings.end(), {hold(), sandbox()});
  if (findings.back().state == State::kOk)
    std::ranges::move(calibration(), std::back_inserter(findings));
  findings.insert(findings.end(), {pmu(), tsc(), governor(), isolation()});
  return findings;
}

}  // namespace microflow
