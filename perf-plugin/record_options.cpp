#include "record_options.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/units.h"

namespace microflow {

TargetChoice::TargetChoice(Options& options, RecordOptions& record)
    : options_(options), record_(record) {
  using Text = const std::string&;
  using Kind = ProcessSelector::Kind;
  TargetOptions& target = record.target;
  options.value("-p,--pid", "PID", "The process to record",
                [&](Text text) { target.pid = parse_number(text, 1, INT_MAX); });
  const auto selects = [this](Kind kind) {
    return [this, kind](Text text) { selectors_.push_back({kind, text}); };
  };
  options.value("--name", "GLOB", "The processes with such a name", selects(Kind::kName));
  options.value("--cgroup", "PATH", "The processes in that cgroup", selects(Kind::kCgroup));
  options.value("--unit", "NAME", "The processes of that systemd unit", selects(Kind::kUnit));
  options.value("--container", "ID", "The processes in that container", selects(Kind::kContainer));
  options.value("--debug-dir", "DIR", "Where else to look for debug files",
                [&](Text text) { target.debug_directories = {text}; });
  options.footer("In place of -p, end with `-- COMMAND...` to start a program and record it.");
}

bool TargetChoice::parse(Arguments arguments) {
  const auto separator = std::ranges::find(arguments, "--");
  if (separator != arguments.end()) record_.target.command.assign(separator + 1, arguments.end());
  return options_.parse({arguments.begin(), separator});
}

size_t TargetChoice::count() const {
  return selectors_.size() + (record_.target.pid ? 1 : 0) +
         (record_.target.command.empty() ? 0 : 1);
}

void TargetChoice::select() {
  if (selectors_.empty()) return;
  const std::vector<pid_t> pids = select_processes(selectors_.front());
  record_.target.pid = pids.front();
  record_.target.other_pids.assign(pids.begin() + 1, pids.end());
  record_.follows_children = true;
}

void declare_cost_options(Options& options, RecordOptions& record) {
  using Text = const std::string&;
  options.value("--probes", "kernel|patch", "Uprobes, or jumps patched into the code (kernel)",
                [&](Text text) { record.probes = parse_probe_method(text); });
  options.value("--max-pause", "2ms", "The longest that a thread may be held", [&](Text text) {
    record.max_pause_ns = parse_duration_ns(text);
    if (record.max_pause_ns > RecordOptions::kLongestPauseNs)
      fail("'{}' is over the limit of 1s", text);
  });
  options.value("--budget", "1%|off",
                fmt::format("The most that recording may take of a thread's time ({:.0f}%)",
                            100 * record.limits.budget.value()),
                [&](Text text) {
                  record.limits.budget =
                      text == "off" ? std::nullopt : std::optional(parse_percentage(text));
                });
  options.value("--max-probed", "0.1%", "The most of the time that probes may be attached",
                [&](Text text) { record.limits.max_probed = parse_percentage(text); });
  options.value("-C,--cpus", "CPUS", "Where the recorder and its shadow runs may run",
                [&](Text text) { record.cpus = parse_cpu_list(text); });
}

}  // namespace microflow
