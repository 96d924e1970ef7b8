#include "record_options.h"

#include <algorithm>
#include <bit>
#include <climits>

#include "base/error.h"
#include "base/units.h"

namespace microflow {

using Text = const std::string&;

TargetChoice::TargetChoice(Options& options, RecordOptions& record)
    : options_(options), record_(record) {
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

std::optional<ProcessSelector> TargetChoice::selector() const {
  return selectors_.empty() ? std::nullopt : std::optional(selectors_.front());
}

void declare_function_options(Options& options, RecordOptions& record) {
  options.repeated("-e,--function", "FUNC...",
                   "Names, FILE:NAME, globs, addresses, or regions FROM..TO",
                   [&](Text name) { record.functions.push_back(name); });
  options.text("-x,--object", "OBJECT", "The executable or library that has them",
               record.target.object);
  options.flag("--children", record.follows_children, "With -p, its descendants too");
}

void declare_capture_options(Options& options, RecordOptions& record) {
  options.value("-d,--duration", "10s", "Stop after this long (at Ctrl-C)",
                [&](Text text) { record.duration_ns = parse_duration_ns(text); });
  options.value("--capture", "none|args|live|hold|auto",
                fmt::format("What to keep of sampled calls ({})", name_of(record.capture)),
                [&](Text text) { record.capture = parse_capture_mode(text); });
  options.text("--when", "EXPR", "Record only calls like `size > 100 && caller == on_timer`",
               record.when);
  options.value(
      "--captures", "N", "How many calls to keep of each function (2000)",
      [&](Text text) { record.captures = parse_number(text, 0, RecordOptions::kMaxCaptures); });
  options.value("--widen", "N|SIZE",
                "Also keep N pages around those touched, or mappings up to SIZE",
                [&](Text text) { record.widening = parse_widening(text); });
  options.value("--ring-pages", "N", "The size of the buffer for samples, in 4 KiB pages (2048)",
                [&](Text text) {
                  record.ring_size = std::bit_ceil(parse_number(text, 1, 65536)) * kPageSize;
                });
  options.value("--counters", "EVENT,...|none",
                "What to count in sampled calls (cache and branch misses)",
                [&](Text text) { record.counters = parse_counter_events(text); });
  options.value("--profile", "on|off", "Sample where the calls' time falls, for the fit (on)",
                [&](Text text) { record.takes_profile = !is_second_choice(text, "on", "off"); });
  options.repeated("--label", "K=V", "A label to store with the run", [&](Text text) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) fail("'{}' is not KEY=VALUE", text);
    record.labels[text.substr(0, equals)] = text.substr(equals + 1);
  });
}

void declare_tail_options(Options& options, TailOptions& tails) {
  options.value("--tail", "500us|p99.9",
                "Catch the calls that are slower than this, with their causes",
                [&](Text text) { tails.trigger = parse_trigger(text); });
  options.value(
      "--max-tails", "N", "How many of the slowest to keep of each function (1000)",
      [&](Text text) { tails.max_tails = parse_number(text, 1, TailOptions::kMostTails); });
  options.value("--pt", "auto|on|off", "Trace slow calls with Intel PT",
                [&](Text text) { tails.pt = parse_pt_mode(text); });
  options.value("--before", "1ms", "With Intel PT, how much of the thread's history to keep (none)",
                [&](Text text) { tails.before_ns = parse_duration_ns(text); });
}

void declare_cost_options(Options& options, RecordOptions& record) {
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
