#include "record/record.h"

#include <algorithm>
#include <bit>
#include <climits>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "commands.h"
#include "record/survey.h"
#include "recording/summary.h"
#include "view/survey_output.h"
#include "view/terminal.h"
#include "view/text/text_output.h"

namespace microflow {
namespace {

using Text = const std::string&;

void declare_target(Options& options, RecordOptions& record) {
  TargetOptions& target = record.target;
  options.repeated("-e,--function", "FUNC...",
                   "Names, FILE:NAME, globs, addresses, or regions FROM..TO",
                   [&](Text name) { record.functions.push_back(name); });
  options.text("-x,--object", "OBJECT", "The executable or library that has them", target.object);
  options.value("-p,--pid", "PID", "The process to record",
                [&](Text text) { target.pid = parse_number(text, 1, INT_MAX); });
  options.flag("--children", record.follows_children, "With -p, its descendants too");
  options.flag("-a,--all", target.is_system_wide, "Every process");
  options.value("--debug-dir", "DIR", "Where else to look for debug files",
                [&](Text text) { target.debug_directories = {text}; });
}

void declare_run(Options& options, RecordOptions& record) {
  options.text("-o,--output", "FILE", "The recording (microflow.data)", record.output);
  options.value("-d,--duration", "10s", "Stop after this long (at Ctrl-C)",
                [&](Text text) { record.duration_ns = parse_duration_ns(text); });
  options.value("--capture", "none|args|live|hold|auto", "What to keep of sampled calls (live)",
                [&](Text text) { record.capture = parse_capture_mode(text); });
  options.value("--probes", "kernel|patch", "Uprobes, or jumps patched into the code (kernel)",
                [&](Text text) { record.probes = parse_probe_method(text); });
  options.text("--when", "EXPR", "Record only calls like `size > 100 && caller == on_timer`",
               record.when);
  options.value(
      "--captures", "N", "How many calls to keep of each function (2000)",
      [&](Text text) { record.captures = parse_number(text, 0, RecordOptions::kMaxCaptures); });
  options.value("--widen", "N|SIZE",
                "Also keep N pages around those touched, or mappings up to SIZE",
                [&](Text text) { record.widening = parse_widening(text); });
  options.value("--max-pause", "2ms", "The longest that a thread may be held", [&](Text text) {
    record.max_pause_ns = parse_duration_ns(text);
    if (record.max_pause_ns > RecordOptions::kLongestPauseNs)
      fail("'{}' is over the limit of 1s", text);
  });
  options.value("--budget", "1%|off", "The most that recording may take of a thread's time (1%)",
                [&](Text text) {
                  record.limits.budget =
                      text == "off" ? std::nullopt : std::optional(parse_percentage(text));
                });
  options.value("--max-probed", "0.1%", "The most of the time that probes may be attached",
                [&](Text text) { record.limits.max_probed = parse_percentage(text); });
  options.value("--ring-pages", "N", "The size of the buffer for samples, in 4 KiB pages (2048)",
                [&](Text text) {
                  record.ring_size = std::bit_ceil(parse_number(text, 1, 65536)) * kPageSize;
                });
  options.value("--counters", "EVENT,...|none",
                "What to count in sampled calls (cache and branch misses)",
                [&](Text text) { record.counters = parse_counter_events(text); });
  options.value("--profile", "on|off", "Sample where the calls' time falls, for the fit (on)",
                [&](Text text) { record.takes_profile = !is_second_choice(text, "on", "off"); });
  options.value("-C,--cpus", "CPUS", "Where the recorder and its shadow runs may run",
                [&](Text text) { record.cpus = parse_cpu_list(text); });
  options.repeated("--label", "K=V", "A label to store with the run", [&](Text text) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) fail("'{}' is not KEY=VALUE", text);
    record.labels[text.substr(0, equals)] = text.substr(equals + 1);
  });
  options.footer("In place of -p, end with `-- COMMAND...` to start a program and record it.");
}

void declare_tails(Options& options, TailOptions& tails) {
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

}  // namespace

int record_command(Arguments arguments) {
  RecordOptions settings;
  settings.output = kDefaultFile;
  Options options("record", "Time a running program's functions and capture real calls.");
  bool is_dry_run = false;
  declare_target(options, settings);
  declare_run(options, settings);
  declare_tails(options, settings.tails);
  options.flag("--dry-run", is_dry_run, "Show the probes and their cost, and touch nothing");
  TargetOptions& target = settings.target;
  const auto separator = std::ranges::find(arguments, "--");
  if (separator != arguments.end()) target.command.assign(separator + 1, arguments.end());
  if (!options.parse({arguments.begin(), separator})) return 0;
  if (settings.functions.empty()) fail("name a function to record with -e");
  if (std::ranges::count(
          std::array{target.pid.has_value(), !target.command.empty(), target.is_system_wide},
          true) != 1) {
    fail("give one of -p PID, -a and -- COMMAND");
  }
  if (settings.follows_children && target.is_system_wide)
    fail("--children is for -p; -a covers every process");

  check_options(settings);

  TerminalProgress progress;
  if (is_dry_run) {
    print(dry_run_text(dry_run(settings, progress)));
    return 0;
  }
  const int status = record(settings, progress, [&](uint64_t size) {
    Recording recording(settings.output);
    const std::string text =
        recorded_text(summarize(recording), recording.memory_held(), settings.output, size);
    progress.note(std::string(trim(text)));
  });
  // The status may be that of a launched command. perf would take 127 to mean that this subcommand
  // does not exist.
  return status == 127 ? 2 : status;
}

}  // namespace microflow
