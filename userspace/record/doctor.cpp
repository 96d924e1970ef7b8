#include "collect/doctor.h"

#include <unistd.h>

#include <algorithm>

#include "base/counter.h"
#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "base/units.h"
#include "collect/calibrator.h"
#include "collect/privilege.h"
#include "collect/return_hooks.h"
#include "replay/calibration.h"
#include "replay/quiet_cpu.h"
#include "replay/runner_process.h"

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

Finding privilege() {
  std::vector<std::string> missing;
  const bool is_admin = has_capability(Capability::kSysAdmin);
  if (!is_admin && !has_capability(Capability::kBpf)) missing.emplace_back("CAP_BPF");
  if (!is_admin && !has_capability(Capability::kPerfmon)) missing.emplace_back("CAP_PERFMON");
  const bool can_probe = missing.empty();
  if (!has_capability(Capability::kSysPtrace)) missing.emplace_back("CAP_SYS_PTRACE");
  if (missing.empty()) return {"privilege", State::kOk, "enough to record any process"};
  return {"privilege", can_probe ? State::kLimited : State::kMissing,
          fmt::format("missing {}, which only `record` needs", join(missing, ", ")),
          "Run `record` with sudo, or grant those capabilities."};
}

Finding btf() {
  if (::access("/sys/kernel/btf/vmlinux", R_OK) == 0)
    return {"btf", State::kOk, "the kernel describes its types"};
  return {"btf", State::kMissing, "there is no /sys/kernel/btf/vmlinux",
          "Mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF."};
}

std::vector<Finding> probes() {
  try {
    const UprobeMethod method = detect_uprobe_method();
    BpfCollector collector(method, 1, kPageSize);
    const bool hooks = uretprobes_pass_seccomp();
    const Calibrator calibrator(collector, {{ProbeKind::kPush, hooks}});
    const auto cost = [&](const TrapCounts& traps) {
      return format_duration(calibrator.cost_ns(traps));
    };
    return {
        {"bpf", State::kOk,
         fmt::format("uprobes fire; measured {} on an emulated instruction, {} on a stepped one",
                     cost({1, 0, 0}), cost({0, 1, 0}))},
        method == UprobeMethod::kMultiLink
            ? Finding{"uprobe_multi", State::kOk,
                      "probes come and go in a fraction of a millisecond"}
            : Finding{"uprobe_multi", State::kLimited,
                      "perf events are used, which are slow to remove, so a budget buys fewer "
                      "windows",
                      "Use Linux 6.10 or later."},
        hooks ? Finding{"uretprobe", State::kOk,
                        fmt::format("measured {}; used for plain leaf functions", cost({0, 0, 1}))}
              : Finding{"uretprobe", State::kLimited,
                        "not used, since it could trip a target's seccomp filter",
                        "Use Linux 6.14 or later, and run the recorder outside seccomp."}};
  } catch (const Error& error) {
    const std::vector<std::string_view> lines = split(error.what(), '\n');
    return {{"bpf", State::kMissing, std::string(lines.front()),
             lines.size() > 1 ? std::string(lines.back())
                              : "Use Linux 5.15 or later, built with CONFIG_UPROBE_EVENTS."}};
  }
}

Finding hold() {
  const std::string scope = setting("/proc/sys/kernel/yama/ptrace_scope");
  if (scope == "3")
    return {"hold", State::kMissing, "kernel.yama.ptrace_scope is 3", "Reboot with a lower value."};
  if (!scope.empty() && scope != "0" && !has_capability(Capability::kSysPtrace)) {
    return {"hold", State::kMissing, "kernel.yama.ptrace_scope is " + scope,
            "Grant CAP_SYS_PTRACE."};
  }
  if (has_capability(Capability::kSysNice))
    return {"hold", State::kOk, "ptrace is allowed, and so is real-time priority"};
  return {"hold", State::kLimited,
          "without real-time priority, windows and pauses can end late on a busy machine",
          "Grant CAP_SYS_NICE."};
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

Finding intel_pt() {
  if (::access("/sys/bus/event_source/devices/intel_pt", F_OK) == 0)
    return {"intel_pt", State::kOk, "the kernel offers it"};
  return {"intel_pt", State::kMissing,
          cpu_has("intel_pt") ? "the CPU has it, but the kernel does not offer it"
                              : "this CPU does not offer it",
          "Use an Intel CPU from Broadwell on, on bare metal or with PT passed through."};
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

std::vector<Finding> examine_machine() {
  std::vector<Finding> findings = {privilege(), btf()};
  std::ranges::move(probes(), std::back_inserter(findings));
  findings.insert(findings.end(), {hold(), sandbox()});
  if (findings.back().state == State::kOk)
    std::ranges::move(calibration(), std::back_inserter(findings));
  findings.insert(findings.end(), {pmu(), intel_pt(), tsc(), governor(), isolation()});
  return findings;
}

}  // namespace microflow
